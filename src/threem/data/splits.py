"""Splits. One that we make goes by photo and is stable: a photo's side depends on its name and nothing else."""

import hashlib
import unicodedata
from collections import Counter, defaultdict

from threem.data.records import SPLITS, Row, split_name
from threem.data.source import Source
from threem.errors import first_few

NAMESAKES = 10  # more photos than this with one file name are not copies of one photo
_TENTHS = ("val", "test", *["train"] * 8)


def made_splits(rows: list[Row]) -> list[str]:
    """A tenth each for validation and test. The folder is left out, so that copies of a photo stay together."""
    stems = [_stem(row.image) for row in rows]
    namesakes = defaultdict(set)
    common = {stem for stem, count in Counter(stems).items() if count > NAMESAKES}
    for row, stem in zip(rows, stems, strict=True) if common else ():
        if stem in common:
            namesakes[stem].add(row.image)
    crowded = {stem for stem, images in namesakes.items() if len(images) > NAMESAKES}
    return [
        _side(row.caption if not row.image else row.image if stem in crowded else stem)
        for row, stem in zip(rows, stems, strict=True)
    ]


def _stem(image: str) -> str:
    name = image.rpartition("/")[2]
    stem = name.rpartition(".")[0]
    return stem if stem.strip(".") else name


def _side(name: str) -> str:
    key = unicodedata.normalize("NFC", name).casefold().encode(errors="replace")
    return _TENTHS[int.from_bytes(hashlib.sha256(key).digest()[:8]) % 10]


def assign_splits(source: Source, rows: list[Row]) -> list[str]:
    """Each row's split."""
    counts = Counter(row.split for row in rows)
    names = {split: split_name(split) for split in counts}
    if unknown := sorted(split for split, name in names.items() if name not in ("", *SPLITS)):
        raise source.error(f"unknown split {first_few(map(repr, unknown))}. Use train, val or test.")
    if not any(names.values()):
        return made_splits(rows)

    homes = _homes(source, rows, names) if len(names) > 1 else {}
    if blank := sum(count for split, count in counts.items() if not names[split]):
        source.notes.append(f"{blank:,} rows have no split. Each joins its photo's split, or else train.")
    splits = [names[row.split] or homes.get(row.image, "train") for row in rows]
    if "val" not in names.values() and "train" in names.values():
        source.notes.append("There is no validation split, so about a tenth of the training photos became one.")
        pairs = zip(splits, made_splits(rows), strict=True)
        return ["val" if (split, made) == ("train", "val") else split for split, made in pairs]
    return splits


def _homes(source: Source, rows: list[Row], names: dict[str, str]) -> dict[str, str]:
    """Each photo's split. Of a photo in several, the first by name."""
    homes: dict[str, str] = {}
    leaks: dict[str, None] = {}
    for row in rows:
        if row.image and (name := names[row.split]):
            home = homes.setdefault(row.image, name)
            if home != name:
                homes[row.image] = min(home, name)
                leaks[row.image] = None
    if leaks:
        source.notes.append(f"{len(leaks):,} photos are in more than one split: {first_few(leaks)}.")
    return homes
