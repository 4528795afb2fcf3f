"""Exiv2 encodes Exif and IPTC afresh, which can break a maker note or IPTC's digest. This puts the originals back."""

from collections.abc import Iterator

from threem.photos.repair import JPEG, PNG

Chunk = tuple[bytes, slice]  # its kind, and where it lies in the file
KEPT = (b"eXIf", b"EXIF", b"\xe1Exif", b"\xedPhot")  # of PNG, of WebP, and JPEG's two


def with_older_metadata_of(original: bytes, written: bytes) -> bytes:
    for kind in KEPT:
        old = [span for name, span in _chunks(original) if name == kind]
        new = [span for name, span in _chunks(written) if name == kind]
        if len(old) == len(new) == 1:
            written = written[: new[0].start] + original[old[0]] + written[new[0].stop :]
    if written.startswith(b"RIFF"):  # it states its own size
        written = written[:4] + (len(written) - 8).to_bytes(4, "little") + written[8:]
    return written.removesuffix(_trailer(written)) + _trailer(original)


def _trailer(content: bytes) -> bytes:
    """What follows the end of a PNG or a WebP, which Exiv2 drops. It keeps a JPEG's."""
    if content.startswith(b"RIFF"):
        return content[8 + int.from_bytes(content[4:8], "little") :]
    return next((content[span.stop :] for name, span in _chunks(content) if name == b"IEND"), b"")


def _chunks(content: bytes) -> Iterator[Chunk]:
    if content.startswith(PNG):
        start = 8
        while head := content[start : start + 8]:
            end = start + 12 + int.from_bytes(head[:4], "big")
            yield head[4:], slice(start, end)
            start = end
    elif content.startswith(b"RIFF"):
        start = 12
        while head := content[start : start + 8]:
            size = int.from_bytes(head[4:], "little")
            end = start + 8 + size + size % 2
            yield head[:4], slice(start, end)
            start = end
    elif content.startswith(JPEG):
        start = 2
        while (head := content[start : start + 8]).startswith(b"\xff") and head[1:2] != b"\xda":  # up to the scan
            end = start + 2 + int.from_bytes(head[2:4], "big")
            yield head[1:2] + head[4:], slice(start, end)
            start = end
