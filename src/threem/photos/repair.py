"""A second try at a photo whose pixels are all there, but whose metadata or last marker is damaged."""

import struct

PNG = b"\x89PNG\r\n\x1a\n"
JPEG = b"\xff\xd8\xff"
PNG_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
JPEG_END = b"\xff\xd9"


def repairs(content: bytes) -> list[bytes]:
    """The photo is whole if there are any, and all of them decode to the same pixels.

    A JPEG gets two different endings. If it was really cut short, the decoder reads them as pixels, and they differ.
    """
    if content.startswith(PNG):
        return [_without_png_metadata(content)]
    if content.startswith(JPEG):
        return [content.removesuffix(JPEG_END[:1]) + filling * 64 + JPEG_END for filling in (b"\x00", b"\xaa")]
    return []


def _without_png_metadata(content: bytes) -> bytes:
    chunks = [PNG]
    at = len(PNG)
    while at + 8 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, at)
        end = at + 8 + size + 4  # the header, the data and the checksum
        if kind in PNG_KEPT:
            chunks.append(content[at:end])
        at = end
    return b"".join(chunks)
