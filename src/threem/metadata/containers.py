"""Where XMP lies in a JPEG, PNG, WebP or TIFF, and the same file with another packet there.

Exiv2 would write the whole file afresh, which moves segments and breaks what points at them. Here every other byte is
copied as it is, but for the few that state a size or a position that has changed.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

from threem.errors import MetadataError
from threem.photos.repair import JPEG, PNG

XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"
EXTENSION_HEADER = b"http://ns.adobe.com/xmp/extension/\0"
PNG_KEYWORD = b"XML:com.adobe.xmp\0"
MAX_JPEG_XMP = 65_502
SIGNED = "it is signed with Content Credentials, which any change would void"
DAMAGED = "its structure is damaged or unusual"


class Container(Protocol):
    """Making one raises a `MetadataError` that says why, if the file cannot safely be written into."""

    xmp: bytes

    def with_xmp(self, packet: bytes) -> bytes:
        """An empty packet removes it."""


class Chunk(NamedTuple):
    kind: bytes
    start: int
    body: int  # where its content starts
    end: int


def container_of(content: bytes) -> Container:
    try:
        if content.startswith(JPEG):
            return Jpeg(content)
        if content.startswith(PNG):
            return Png(content)
        if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
            return WebP(content)
        if content[:4] in (b"II*\0", b"MM\0*"):
            return Tiff(content)
    except (struct.error, zlib.error, LookupError, ValueError) as error:
        raise MetadataError(DAMAGED) from error
    raise MetadataError("only JPEG, PNG, WebP and TIFF files are written into")


def extended_xmp(content: bytes) -> bytes:
    """What did not fit in a JPEG's one segment. Each part has a digest, the whole length, and its own offset."""
    parts = [
        content[one.body + len(EXTENSION_HEADER) : one.end]
        for one in _segments(content)
        if content.startswith(EXTENSION_HEADER, one.body)
    ]
    return b"".join(part[40:] for part in sorted(parts, key=lambda part: part[36:40]))


class Jpeg:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._segments = list(_segments(content))
        scan = self._segments[-1]
        if scan.kind != b"\xda":
            raise MetadataError(DAMAGED)
        if any(one.kind == b"\xeb" and b"c2pa" in content[one.body : one.end] for one in self._segments):
            raise MetadataError(SIGNED)
        if b"<dc:" in (extended := extended_xmp(content)) or b"<lr:" in extended or b"<digiKam:" in extended:
            raise MetadataError("its XMP is spread over several segments")
        found = self._starting(b"\xe1", XMP_HEADER)
        self._index = next(iter(self._starting(b"\xe2", b"MPF\0")), None)
        if len(found) > 1:
            raise MetadataError("it has more than one XMP packet")
        self._trailer = content[content.index(b"\xff\xd9", scan.end) + 2 :]
        if self._trailer[-12:-9] == b"AXS":
            raise MetadataError("data after its image is found by position, and would be lost")
        if found:
            self._span = found[0].start, found[0].end
            self.xmp = content[found[0].body + len(XMP_HEADER) : found[0].end]
        else:  # XMP's place is after JFIF and Exif
            first = next(
                one for one in self._segments if one.kind != b"\xe0" and not content.startswith(b"Exif", one.body)
            )
            self._span = first.start, first.start
            self.xmp = b""
        self._index_entries = list(self._read_index())

    def has_unindexed_preview(self) -> bool:
        """Whether a JPEG follows the image that neither an index nor the XMP lists. A maker note may point at it."""
        listed = self._index or b"Container" in self.xmp or b"MicroVideo" in self.xmp or self._trailer.endswith(b"SEFT")
        return not listed and b"\xd8\xff" in self._trailer[:4096]

    def with_xmp(self, packet: bytes) -> bytes:
        if len(packet) > MAX_JPEG_XMP:
            raise MetadataError("a JPEG holds at most 64 kB of XMP")
        segment = packet and b"\xff\xe1" + struct.pack(">H", 2 + len(XMP_HEADER) + len(packet)) + XMP_HEADER + packet
        start, end = self._span
        growth = len(segment) - (end - start)
        content = bytearray(self._content)
        for position, order in self._index_entries:
            assert self._index
            size, offset = struct.unpack_from(f"{order}II", content, position)
            if offset == 0:  # the first image, which holds the XMP
                size += growth if size else 0
            elif start >= self._index.end:  # an offset counts from the index
                offset += growth
            struct.pack_into(f"{order}II", content, position, max(size, 0), offset)
        content[start:end] = segment
        return bytes(content)

    def _starting(self, kind: bytes, header: bytes) -> list[Chunk]:
        return [one for one in self._segments if one.kind == kind and self._content.startswith(header, one.body)]

    def _read_index(self) -> Iterator[tuple[int, str]]:
        """Where the multi-picture index states each image's size and offset, as for a gain map, and its byte order."""
        if self._index:
            base = self._index.body + 4
            order, entries = _directory(self._content[base : self._index.end])
            if 0xB002 in entries:
                length, offset = struct.unpack_from(f"{order}II", self._content, base + entries[0xB002] + 4)
                if base + offset + length > self._index.end:
                    raise MetadataError(DAMAGED)
                yield from ((base + offset + at + 4, order) for at in range(0, length - 15, 16))


class Png:
    def __init__(self, content: bytes) -> None:
        self._content = content
        chunks = list(self._chunks())
        kinds = [one.kind for one in chunks]
        if b"caBX" in kinds or b"dSIG" in kinds:
            raise MetadataError(SIGNED)
        found = [one for one in chunks if one.kind == b"iTXt" and content.startswith(PNG_KEYWORD, one.body)]
        if len(found) > 1 or kinds[0] != b"IHDR" or kinds[-1] != b"IEND":
            raise MetadataError(DAMAGED)
        self._span = (found[0].start, found[0].end) if found else (chunks[0].end, chunks[0].end)
        # Apple's iDOT chunk states how far it is from the pixels.
        if b"iDOT" in kinds and chunks[kinds.index(b"iDOT")].start < self._span[0] < chunks[kinds.index(b"IDAT")].end:
            raise MetadataError(DAMAGED)
        self.xmp = b""
        if found:
            body = content[found[0].body + len(PNG_KEYWORD) : found[0].end - 4]
            text = body[2:].split(b"\0", 2)[2]  # after its flags, its language and its translated keyword
            self.xmp = zlib.decompressobj().decompress(text, 2**26) if body[0] else text

    def with_xmp(self, packet: bytes) -> bytes:
        body = b"iTXt" + PNG_KEYWORD + bytes(4) + packet
        chunk = packet and struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
        return self._content[: self._span[0]] + chunk + self._content[self._span[1] :]

    def _chunks(self) -> Iterator[Chunk]:
        start, kind = len(PNG), b""
        while kind != b"IEND":
            size, kind = struct.unpack_from(">I4s", self._content, start)
            yield Chunk(kind, start, start + 8, start + size + 12)
            start += size + 12


class WebP:
    HAS_XMP, HAS_ALPHA = 0x04, 0x10  # flags of the extended header

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._end = 8 + int.from_bytes(content[4:8], "little")
        chunks = list(self._chunks())
        if any(one.kind == b"C2PA" for one in chunks):
            raise MetadataError(SIGNED)
        found = [one for one in chunks if one.kind == b"XMP "]
        if len(found) > 1 or chunks[-1].end != self._end or self._end > len(content):
            raise MetadataError(DAMAGED)
        self._span = (found[0].start, found[0].end) if found else (self._end, self._end)
        self.xmp = content[found[0].body : found[0].end].rstrip(b"\0") if found else b""
        self._new_header = b"" if chunks[0].kind == b"VP8X" else self._extended_header(chunks[0])

    def with_xmp(self, packet: bytes) -> bytes:
        chunk = packet and b"XMP " + struct.pack("<I", len(packet)) + packet + bytes(len(packet) % 2)
        chunks = bytearray(
            self._new_header + self._content[12 : self._span[0]] + chunk + self._content[self._span[1] : self._end]
        )
        chunks[8] = chunks[8] & ~self.HAS_XMP | (self.HAS_XMP if packet else 0)
        return b"RIFF" + struct.pack("<I", len(chunks) + 4) + b"WEBP" + chunks + self._content[self._end :]

    def _extended_header(self, image: Chunk) -> bytes:
        """A simple WebP must get one to hold any metadata. It repeats the size that the image states, less one."""
        if image.kind == b"VP8L":
            [bits] = struct.unpack_from("<I", self._content, image.body + 1)
            sides, flags = [bits & 0x3FFF, bits >> 14 & 0x3FFF], self.HAS_ALPHA * (bits >> 28 & 1)
        elif image.kind == b"VP8 ":
            sides, flags = [(side & 0x3FFF) - 1 for side in struct.unpack_from("<HH", self._content, image.body + 6)], 0
        else:
            raise MetadataError(DAMAGED)
        return b"VP8X" + struct.pack("<II", 10, flags) + b"".join(max(side, 0).to_bytes(3, "little") for side in sides)

    def _chunks(self) -> Iterator[Chunk]:
        start = 12
        while start < self._end:
            kind, size = struct.unpack_from("<4sI", self._content, start)
            yield Chunk(kind, start, start + 8, start + 8 + size + size % 2)
            start += 8 + size + size % 2


class Tiff:
    """Nothing moves. The packet goes at the end, with a copy of the first directory if that has no entry for it."""

    XMP, C2PA = 700, 52545

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._order, self._entries = _directory(content)
        if self.C2PA in self._entries:
            raise MetadataError(SIGNED)
        if len(content) > 2**32 - 2**27 or not self._entries:
            raise MetadataError(DAMAGED)
        self._span = (0, 0)
        if self.XMP in self._entries:
            kind, length, offset = struct.unpack_from(f"{self._order}HII", content, self._entries[self.XMP] + 2)
            if kind not in (1, 2, 7) or length <= 4 or offset + length > len(content):
                raise MetadataError(DAMAGED)
            self._span = (offset, offset + length)
        self.xmp = content[slice(*self._span)]

    def with_xmp(self, packet: bytes) -> bytes:
        content = bytearray(self._content)
        start, end = self._span
        content[start:end] = b"" if end == len(content) else b" " * (end - start)
        content += bytes(len(content) % 2)
        packet = (
            packet
            or b"<x:xmpmeta xmlns:x='adobe:ns:meta/'><RDF xmlns='http://www.w3.org/1999/02/22-rdf-syntax-ns#'/></x:xmpmeta>"
        )
        if self.XMP in self._entries:
            struct.pack_into(f"{self._order}II", content, self._entries[self.XMP] + 4, len(packet), len(content))
            return bytes(content + packet)
        entries = {tag: self._content[at : at + 12] for tag, at in self._entries.items()}
        next_page = self._content[max(self._entries.values()) + 12 :][:4]
        size = 2 + 12 * (len(entries) + 1) + 4
        entries[self.XMP] = struct.pack(f"{self._order}HHII", self.XMP, 1, len(packet), len(content) + size)
        struct.pack_into(f"{self._order}I", content, 4, len(content))
        directory = struct.pack(f"{self._order}H", len(entries)) + b"".join(entries[tag] for tag in sorted(entries))
        return bytes(content + directory + next_page + packet)


def _segments(content: bytes) -> Iterator[Chunk]:
    """A JPEG's, up to the header of its first scan."""
    start = 2
    while content[start : start + 1] == b"\xff":
        if (kind := content[start + 1 : start + 2]) == b"\xff":  # padding
            start += 1
            continue
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4], "big")
        yield Chunk(kind, start, start + 4, end)
        if kind == b"\xda":
            return
        start = end


def _directory(tiff: bytes) -> tuple[Literal["<", ">"], dict[int, int]]:
    """The byte order, and where each tag's entry lies in the first directory."""
    order: Literal["<", ">"] = "<" if tiff.startswith(b"II") else ">"
    [start] = struct.unpack_from(f"{order}I", tiff, 4)
    [count] = struct.unpack_from(f"{order}H", tiff, start)
    positions = range(start + 2, start + 2 + 12 * count, 12)
    entries = {struct.unpack_from(f"{order}H", tiff, at)[0]: at for at in positions}
    if len(entries) < count:
        raise MetadataError(DAMAGED)
    return order, entries
