"""Where and when a photo was taken, by its own metadata, as words for a note."""

import re
from contextlib import suppress
from pathlib import Path

from threem.errors import MetadataError
from threem.metadata.inside import Inside
from threem.metadata.sidecars import SidecarNames, read_sidecar
from threem.metadata.xmp import Packet

MONTHS = "January February March April May June July August September October November December"
PLACE_KEYS = ("Iptc4xmpCore:Location", "photoshop:City", "photoshop:State", "photoshop:Country")  # the smallest first
EXIF_DATE = "Exif.Photo.DateTimeOriginal"
DATE_KEYS = ("exif:DateTimeOriginal", "photoshop:DateCreated", EXIF_DATE, "xmp:CreateDate")


class PhotoFacts:
    def __init__(self, kinds: list[str]) -> None:
        self._kinds = kinds
        self._sidecars = SidecarNames()

    def __call__(self, photo: str) -> list[str]:
        """A place is one that is named. GPS coordinates are not looked up."""
        found = self._read(Path(photo))
        places = [found.get(key) for key in PLACE_KEYS]
        facts = {
            "place": list(dict.fromkeys(filter(None, places)))[:2],
            "date": [date for key in DATE_KEYS if (date := _in_words(found.get(key, "")))][:1],
        }
        return [fact for kind, own in facts.items() if kind in self._kinds for fact in own]

    def _read(self, photo: Path) -> dict[str, str]:
        """A sidecar's value comes before the photo's. What cannot be read gives no facts."""
        found: dict[str, list[str]] = {}
        packets = []
        with suppress(MetadataError, OSError):
            inside = Inside(photo)
            found[EXIF_DATE] = inside.older(EXIF_DATE)
            packets.append(inside.as_packet())
        with suppress(MetadataError, OSError):
            packets += [Packet(read_sidecar(sidecar)) for sidecar in self._sidecars.existing(photo)]
        for packet in packets:
            found |= {key: own for key in (*PLACE_KEYS, *DATE_KEYS) if key != EXIF_DATE and (own := packet.values(key))}
        return {key: " ".join(own[0].replace("\0", " ").split()) for key, own in found.items() if own}


def _in_words(stamp: str) -> str:
    match = re.match(r"([12]\d{3})[:-](0[1-9]|1[0-2])[:-](0[1-9]|[12]\d|3[01])", stamp)
    return f"{int(match[3])} {MONTHS.split()[int(match[2]) - 1]} {match[1]}" if match else ""
