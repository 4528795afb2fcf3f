"""The metadata inside a photo, as one XMP packet. Exiv2 reads it, and never writes it."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import exiv2

from threem.errors import MetadataError
from threem.metadata.containers import extended_xmp
from threem.metadata.filler import is_filler
from threem.metadata.xmp import Packet

# XMP's properties, and the older fields for each, the most trusted first. Beside a sidecar, digiKam drops each of these
# that the sidecar lacks, and darktable resets the rating.
OLDER = {
    "dc:title": ("ObjectName", "Exif.Image.XPTitle"),
    "dc:description": ("Caption", "Exif.Image.ImageDescription", "Exif.Photo.UserComment", "Exif.Image.XPComment"),
    "dc:creator": ("Byline", "Exif.Image.Artist", "Exif.Image.XPAuthor"),
    "dc:rights": ("Copyright", "Exif.Image.Copyright"),
    "exif:UserComment": ("Exif.Photo.UserComment",),
    "xmp:Rating": ("Exif.Image.Rating",),
    "Iptc4xmpCore:Location": ("SubLocation",),
    "Iptc4xmpCore:CountryCode": ("CountryCode",),
    "photoshop:City": ("City",),
    "photoshop:State": ("ProvinceState",),
    "photoshop:Country": ("CountryName",),
    "photoshop:Urgency": ("Urgency",),
    "photoshop:Category": ("Category",),
    "photoshop:SupplementalCategories": ("SuppCategory",),
    "photoshop:Instructions": ("SpecialInstructions",),
    "photoshop:AuthorsPosition": ("BylineTitle",),
    "photoshop:TransmissionReference": ("TransmissionReference",),
    "photoshop:Headline": ("Headline",),
    "photoshop:Credit": ("Credit",),
    "photoshop:Source": ("Source",),
    "photoshop:CaptionWriter": ("Writer",),
}
FIELD_OF = {"dc:title": "title", "dc:description": "description", "exif:UserComment": "description"}
DATES = ("photoshop:DateCreated", "xmp:CreateDate", "xmp:ModifyDate", "exif:DateTimeDigitized")
FROM_EXTENDED = ("dc", "xmp", "lr", "digiKam", "Iptc4xmpCore", "photoshop")  # the rest is depth maps and the like
SENSOR_DATA = (b"32803", b"34892")  # TIFF's photometric interpretations of a RAW file
# Accented letters that have the same byte in the Western, Central European and Turkish code pages, in Latin words.
_ANY_LATIN_PAGE = re.compile(
    rb"(?:[\x00-\x7f]|(?<![\x80-\xff]{2})[\x91-\x94\x96\x97\xa9\xae\xb0\xc1\xc2\xc4\xc7\xc9\xcb\xcd\xce\xd3\xd4\xd6\xda\xdc\xdf\xe1\xe2\xe4\xe7\xe9\xeb\xed\xee\xf3\xf4\xf6\xfa\xfc])*"
)

exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)


class Inside:
    """A photo whose metadata Exiv2 cannot read counts as having none, since the photo managers use Exiv2 too.

    `encoding` is that of IPTC and Exif texts that are not UTF-8. Few programs declare it.
    """

    def __init__(self, photo: Path, encoding: str | None = None) -> None:
        self.photo = photo
        self._encoding = encoding
        self._image: Any = None
        with suppress(exiv2.Exiv2Error, OverflowError, ValueError):
            name = os.path.abspath(photo)  # Exiv2 would fetch a name that starts as a URL does
            image = exiv2.ImageFactory.open(name if name.isascii() else photo.read_bytes())  # for Windows' sake
            image.readMetadata()
            self._image = image

    @cached_property
    def xmp(self) -> bytes:
        """As it stands in the file. `image.xmpPacket()` would give it as Exiv2 writes it."""
        return self._image.xmpData().xmpPacket().encode(errors="surrogateescape") if self._image else b""

    @cached_property
    def camera(self) -> list[str]:
        return [value.decode(errors="replace") for key in ("Make", "Model") for value in self._raw(f"Exif.Image.{key}")]

    def has(self, key: str) -> bool:
        return bool(self._raw(key))

    def is_raw(self) -> bool:
        """A RAW file may be named .tif."""
        kinds = [kind for key in self._fields if key.endswith(".PhotometricInterpretation") for kind in self._raw(key)]
        return self.has("Exif.Image.DNGVersion") or any(kind in SENSOR_DATA for kind in kinds)

    def older(self, key: str) -> list[str]:
        """The values of an Exif key, or of an IPTC field by its short name."""
        texts = (self._decoded(value, key).strip("\0 \t\r\n") for value in self._raw(key))
        return [text for text in texts if text]

    def older_values(self, name: str) -> list[str]:
        """Of the first older field for an XMP property that holds more than filler."""
        for key in OLDER[name]:
            values = [one for one in self.older(key) if not is_filler(one, FIELD_OF.get(name, ""), self.camera)]
            if values:
                return values
        return []

    def older_keywords(self) -> list[str]:
        of_windows = ";".join(self.older("Exif.Image.XPKeywords")).split(";")
        return [keyword.strip() for keyword in (*self.older("Keywords"), *of_windows) if keyword.strip()]

    def as_packet(self) -> Packet:
        """All that a manager sees of the photo alone, which is what a new sidecar starts from."""
        packet = Packet()
        with suppress(MetadataError):
            packet.fill_from(Packet(self.xmp))
            if packet.has("xmpNote:HasExtendedXMP"):
                packet.remove("xmpNote:HasExtendedXMP")
                packet.fill_from(Packet(extended_xmp(self.photo.read_bytes())), FROM_EXTENDED)
        for name in OLDER:
            if all(is_filler(value, FIELD_OF.get(name, ""), self.camera) for value in packet.values(name)):
                packet.add(name, self.older_values(name))
        known = {keyword.casefold() for keyword in packet.values("dc:subject")}
        packet.add("dc:subject", [one for one in dict.fromkeys(self.older_keywords()) if one.casefold() not in known])
        # Where a sidecar has any date, Immich ignores all of the photo's.
        if any(map(packet.has, DATES)) and not packet.has("exif:DateTimeOriginal"):
            packet.add("exif:DateTimeOriginal", self._time_taken())
        return packet

    def _time_taken(self) -> list[str]:
        stamp = "".join(self.older("Exif.Photo.DateTimeOriginal"))
        if not re.fullmatch(r"[12]\d{3}:[01]\d:[0-3]\d \d\d:\d\d:\d\d", stamp):
            return []
        fraction = "".join(f".{one}" for one in self.older("Exif.Photo.SubSecTimeOriginal") if one.isdecimal())
        zone = "".join(
            one for one in self.older("Exif.Photo.OffsetTimeOriginal") if re.fullmatch(r"[+-]\d\d:\d\d", one)
        )
        return [stamp.replace(":", "-", 2).replace(" ", "T") + fraction + zone]

    @cached_property
    def _fields(self) -> dict[str, list[Any]]:
        fields: dict[str, list[Any]] = {}
        for datum in [*self._image.exifData(), *self._image.iptcData()] if self._image else []:
            fields.setdefault(datum.key().removeprefix("Iptc.Application2."), []).append(datum)
        return fields

    def _raw(self, key: str) -> list[bytes]:
        values = []
        for datum in self._fields.get(key, []):
            value = datum.value()
            if isinstance(value, exiv2.CommentValue | exiv2.DataValue):
                values.append(bytes(value.data()))
            else:
                values.append(datum.toString().encode(errors="surrogateescape"))
        return values

    def _decoded(self, value: bytes, key: str) -> str:
        if key.startswith("Exif.Image.XP"):
            return value.decode("utf-16-le", "replace")
        if key == "Exif.Photo.UserComment":
            return self._comment(value[:8], value[8:], key)
        with suppress(UnicodeDecodeError):
            return value.decode()
        if value.startswith(b"File written by Adobe Photoshop"):  # with a mark in the Mac's encoding, and only filler
            return ""
        if not self._encoding and not _ANY_LATIN_PAGE.fullmatch(value):
            raise MetadataError(
                f"its {key.rpartition('.')[2]} is in an old encoding that it does not name. "
                "Name that with --encoding, such as cp1252 for Western Europe or cp1250 for Central Europe"
            )
        try:
            return value.decode(self._encoding or "cp1252")
        except UnicodeDecodeError:
            raise MetadataError(f"its {key.rpartition('.')[2]} is neither UTF-8 nor {self._encoding}") from None

    def _comment(self, code: bytes, value: bytes, key: str) -> str:
        """Eight bytes name its encoding. Cameras leave binary data here too."""
        if code.startswith(b"UNICODE"):
            zeros_first = value[0::2].count(0) - value[1::2].count(0)  # some writers ignore the file's byte order
            is_big = zeros_first > 0 or (not zeros_first and self._image.byteOrder() == exiv2.ByteOrder.bigEndian)
            return value.decode("utf-16-be" if is_big else "utf-16-le", "replace").lstrip("\ufeff")
        value = value.rstrip(b"\0 ")
        if code.startswith(b"JIS") or re.search(rb"[\x00-\x08\x0e-\x1f]", value):
            return ""
        return self._decoded(value, "UserComment") if code.startswith(b"ASCII") else value.decode(errors="replace")
