"""Splits. One that we make goes by photo and is stable: a photo's side depends on its name and nothing else."""

import hashlib
import posixpath
import unicodedata
from collections import Counter

from threem.data.records import SPLITS, Row, split_name
from threem.data.source import Source
from threem.errors import first_few

NAMESAKES = 10  # more photos than this with one file name are not copies of one photo


def made_splits(rows: list[Row]) -> list[str]:
    """A tenth each for validation and test. The folder is left out, so that copies of a photo stay together."""
    images = dict.fromkeys(row.image for row in rows)  # in order, since a set's would read memory at random
    stems = {image: posixpath.splitext(posixpath.basename(image))[0] for image in images}
    namesakes = Counter(stems.values())
    sides = {image: _side(stem if namesakes[stem] <= NAMESAKES else image) for image, stem in stems.items()}
    return [sides[row.image] if row.image else _side(row.caption) for row in rows]


def _side(name: str) -> str:
    key = unicodedata.normalize("NFC", name).casefold().encode(errors="replace")
    tenth = int.from_bytes(hashlib.sha256(key).digest()[:8]) % 10
    return {0: "val", 1: "test"}.get(tenth, "train")


def assign_splits(source: Source, rows: list[Row]) -> list[Row]:
    names = {split: split_name(split) for split in {row.split for row in rows}}
    if unknown := sorted(split for split, name in names.items() if name not in ("", *SPLITS)):
        raise source.error(f"unknown split {first_few(map(repr, unknown))}. Use train, val or test.")
    if not any(names.values()):
        return [Row(*row[:3], made, row.image_id) for row, made in zip(rows, made_splits(rows), strict=True)]

    homes: dict[str, str] = {}  # of a photo in several, the first by name
    leaks: dict[str, None] = {}
    for row in rows:
        if row.image and (name := names[row.split]):
            home = homes.setdefault(row.image, name)
            if home != name:
                homes[row.image] = min(home, name)
                leaks[row.image] = None
    if leaks:
        source.notes.append(f"{len(leaks):,} photos are in more than one split: {first_few(leaks)}.")
    if blank := sum(not names[row.split] for row in rows):
        source.notes.append(f"{blank:,} rows have no split. Each joins its photo's split, or else train.")
    if any(split != name or not name for split, name in names.items()):
        rows = [row._replace(split=names[row.split] or homes.get(row.image, "train")) for row in rows]
    if "val" not in names.values() and "train" in names.values():
        source.notes.append("There is no validation split, so about a tenth of the training photos became one.")
        pairs = zip(rows, made_splits(rows), strict=True)
        return [row._replace(split=made) if (row.split, made) == ("train", "val") else row for row, made in pairs]
    return rows
