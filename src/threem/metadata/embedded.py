"""The metadata inside a photo."""

import hashlib
import io
import os
import re
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import exiv2
from PIL import Image

from threem.errors import MetadataError
from threem.files import editing
from threem.metadata import xmp
from threem.metadata.chunks import with_older_metadata_of
from threem.photos.loading import FORMATS

WRITABLE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff")  # Exiv2 cannot write HEIC
WRITABLE_TYPES = ("image/jpeg", "image/png", "image/webp", "image/tiff")
SENSOR_DATA = ("32803", "34892")  # TIFF's photometric interpretations of a RAW file
_UNDECODED = re.compile("[\udc80-\udcff]")
# Positions in the file, and a TIFF's own copy of the XMP.
_MAY_CHANGE = ("Offset", "Offsets", "Tag", "JPEGInterchangeFormat", "SubIFDs", "XMLPacket", "MakerNote", "Padding")


def open_metadata(photo: Path | bytes) -> Any:
    """Exiv2's `Image`. The path is absolute, since Exiv2 would fetch one that starts as a URL does."""
    try:
        name = None if isinstance(photo, bytes) else os.path.abspath(photo)
        if isinstance(photo, Path) and not (name and name.isascii()):  # Exiv2 cannot open every such name on Windows
            photo, name = photo.read_bytes(), None
        image = exiv2.ImageFactory.open(name or photo)
        image.readMetadata()
    except (exiv2.Exiv2Error, OverflowError, ValueError) as error:
        raise MetadataError("its metadata cannot be read") from error
    return image


def older_values(data: Any, key: str) -> list[str]:
    """Of an IPTC or Exif key. Few programs declare those blocks' encoding: older ones wrote Windows-1252."""
    texts = [datum.toString() for datum in data if datum.key() == key]
    if key.startswith("Exif.Image.XP"):  # Windows' own fields, which Exiv2 lists as the bytes of UTF-16
        return [bytes(map(int, text.split())).decode("utf-16-le", "replace").strip("\0") for text in texts]
    return [
        text.encode(errors="surrogateescape").decode("cp1252", "replace") if _UNDECODED.search(text) else text
        for text in texts
    ]


class Embedded:
    def __init__(self, path: Path) -> None:
        self.path = path

    def is_writable(self) -> bool:
        """By its content too: a RAW file may be named .tif."""
        if self.path.suffix.lower() not in WRITABLE_SUFFIXES:
            return False
        image = open_metadata(self.path)
        if image.mimeType() != "image/tiff":
            return image.mimeType() in WRITABLE_TYPES
        exif = [(datum.tagName(), datum.toString()) for datum in image.exifData()]
        return not any(
            name == "DNGVersion" or (name == "PhotometricInterpretation" and value in SENSOR_DATA)
            for name, value in exif
        )

    def is_tagged(self) -> bool:
        return xmp.NAMESPACE in _packet_of(open_metadata(self.path))

    def read(self) -> xmp.Tags:
        """With what older programs put in IPTC and Exif."""
        image = open_metadata(self.path)
        iptc = image.iptcData()
        exif = image.exifData()
        older = {
            "title": older_values(iptc, "Iptc.Application2.ObjectName") + older_values(exif, "Exif.Image.XPTitle"),
            "description": [
                *older_values(iptc, "Iptc.Application2.Caption"),
                *older_values(exif, "Exif.Image.ImageDescription"),
                *older_values(exif, "Exif.Image.XPComment"),
            ],
        }
        texts = {name: text for name, candidates in older.items() if (text := xmp.written_text(candidates))}
        of_windows = ";".join(older_values(exif, "Exif.Image.XPKeywords")).split(";")
        keywords = tuple(filter(None, [*older_values(iptc, "Iptc.Application2.Keywords"), *of_windows]))
        own = xmp.tags_in(image.xmpData())
        return own.over(xmp.Tags(texts, keywords, () if own.tag_paths else keywords))

    def merge(self, tags: xmp.Tags, overwrite: bool, dry_run: bool) -> None:
        """The new file is made in memory and compared with the old, and only then takes its place."""
        before = self.path.read_bytes()
        image = open_metadata(before)
        packet = xmp.merged(_packet_of(image), tags, overwrite)
        try:
            image.setXmpPacket(packet)
            image.writeXmpFromPacket(True)
            image.writeMetadata()
        except exiv2.Exiv2Error as error:
            raise MetadataError(f"Exiv2 cannot write to it ({error.message})") from error
        after = with_older_metadata_of(before, bytes(image.data()))
        new = open_metadata(after)
        if xmp.NAMESPACE not in _packet_of(new) or not _other_metadata(open_metadata(before)) <= _other_metadata(new):
            raise MetadataError("writing to it would change its other metadata")
        if _pixels(before) != _pixels(after):
            raise MetadataError("writing to it would change its pixels, pages, colour profile or text")
        if not dry_run:
            with editing(self.path) as scratch:
                scratch.write_bytes(after)


def _packet_of(image: Any) -> str:
    """As it stands in the file. `image.xmpPacket()` would give it as Exiv2 writes it."""
    return str(image.xmpData().xmpPacket())


def _other_metadata(image: Any) -> set[tuple[str, str]]:
    data = [*image.exifData(), *image.iptcData()]
    return {(datum.key(), datum.toString()) for datum in data if not datum.key().endswith(_MAY_CHANGE)}


def _pixels(content: bytes) -> list[object]:
    """A digest of every frame, with its colour profile and what else Exiv2 does not list."""
    frames: list[object] = []
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content), formats=FORMATS) as image:
            for index in range(getattr(image, "n_frames", 1)):
                # An edited JPEG may still list further frames, such as a depth map, that it no longer has.
                with suppress(OSError, ValueError, SyntaxError) if index and image.format == "MPO" else nullcontext():
                    image.seek(index)
                    frames.append((hashlib.sha256(image.tobytes()).digest(), image.info.get("icc_profile")))
            texts = getattr(image, "text", {})  # a PNG's own, such as an image generator's prompt
            frames.append({key: text for key, text in texts.items() if not key.startswith(("XML:", "Raw profile"))})
    except Exception as error:  # a damaged file gets nearly any error out of one decoder or another
        raise MetadataError("it could not be checked to stay the same") from error
    return frames
