"""In a PNG or a WebP, Exiv2 encodes Exif afresh, which can break a maker note. This puts the original chunk back."""

from threem.photos.repair import PNG


def with_exif_of(original: bytes, written: bytes) -> bytes:
    old = _exif_chunk(original)
    new = _exif_chunk(written)
    if not (old and new):
        return written
    content = written[: new.start] + original[old] + written[new.stop :]
    if content.startswith(PNG):
        return content
    return content[:4] + (len(content) - 8).to_bytes(4, "little") + content[8:]  # RIFF states its own size


def _exif_chunk(content: bytes) -> slice | None:
    is_png = content.startswith(PNG)
    if not (is_png or content.startswith(b"RIFF")):
        return None
    start = 8 if is_png else 12
    while start + 8 <= len(content):
        first = content[start : start + 4]
        second = content[start + 4 : start + 8]
        if is_png:
            name = second
            end = start + 12 + int.from_bytes(first, "big")
        else:
            name = first
            size = int.from_bytes(second, "little")
            end = start + 8 + size + size % 2
        if name.upper() == b"EXIF":
            return slice(start, end)
        start = end
    return None
