"""Where and when a photo was taken, by its own metadata, as words for a note."""

import re
from contextlib import suppress
from pathlib import Path

from threem.errors import MetadataError
from threem.metadata import xmp
from threem.metadata.embedded import older_values, open_metadata
from threem.metadata.sidecars import SidecarNames, read_packet

MONTHS = "January February March April May June July August September October November December"
PLACE_KEYS = {  # XMP's, and IPTC's for the same thing, from the smallest place to the largest
    "Xmp.iptc.Location": "Iptc.Application2.SubLocation",
    "Xmp.photoshop.City": "Iptc.Application2.City",
    "Xmp.photoshop.State": "Iptc.Application2.ProvinceState",
    "Xmp.photoshop.Country": "Iptc.Application2.CountryName",
}
DATE_KEYS = (
    "Xmp.exif.DateTimeOriginal",
    "Xmp.photoshop.DateCreated",
    "Exif.Photo.DateTimeOriginal",
    "Xmp.xmp.CreateDate",
)


class PhotoFacts:
    def __init__(self, kinds: list[str]) -> None:
        self._kinds = kinds
        self._sidecars = SidecarNames()

    def __call__(self, photo: str) -> list[str]:
        """A place is one that is named. GPS coordinates are not looked up."""
        found = self._read(Path(photo))
        places = [found.get(key) or found.get(older) for key, older in PLACE_KEYS.items()]
        facts = {
            "place": list(dict.fromkeys(filter(None, places)))[:2],
            "date": [date for key in DATE_KEYS if (date := _in_words(found.get(key, "")))][:1],
        }
        return [fact for kind, own in facts.items() if kind in self._kinds for fact in own]

    def _read(self, photo: Path) -> dict[str, str]:
        """A sidecar's value comes before the photo's. What cannot be read gives no facts."""
        found: dict[str, list[str]] = {}
        keys = [*PLACE_KEYS, *PLACE_KEYS.values(), *DATE_KEYS]
        with suppress(MetadataError, OSError):
            image = open_metadata(photo)
            blocks = {"Xmp": image.xmpData(), "Iptc": image.iptcData(), "Exif": image.exifData()}
            found = {key: older_values(blocks[key.partition(".")[0]], key) for key in keys}
        with suppress(MetadataError, OSError):
            for sidecar in self._sidecars.existing(photo):
                data = xmp.parse(read_packet(sidecar))
                found |= {key: own for key in keys if (own := xmp.values(data, key))}
        return {key: " ".join(own[0].replace("\0", " ").split()) for key, own in found.items() if own}


def _in_words(stamp: str) -> str:
    match = re.match(r"([12]\d{3})[:-](0[1-9]|1[0-2])[:-](0[1-9]|[12]\d|3[01])", stamp)
    return f"{int(match[3])} {MONTHS.split()[int(match[2]) - 1]} {match[1]}" if match else ""
