"""What every reader gives."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from threem.errors import DataError, suggest
from threem.files import StrPath
from threem.text.styles import matching_styles

log = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")
ALL = "all"
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Row(NamedTuple):
    """One caption. A reader leaves `style` and `split` empty where the file does not say."""

    image: str  # the photo as the file names it; empty for text alone
    caption: str
    style: str = ""
    split: str = ""
    image_id: int | str | None = None  # what COCO results call the photo


# `Row(*fields)` for all five fields. It takes half as long, which counts where there are millions.
whole_row: Callable[[tuple[str, str, str, str, int | str | None]], Row] = partial(tuple.__new__, Row)


@dataclass(frozen=True)
class DataOptions:
    """What a file cannot always say about itself."""

    images: StrPath | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the column's name
    style: str | None = None  # of the rows that name none
    encoding: str | None = None


@dataclass(frozen=True)
class Dataset:
    path: Path
    format: str
    rows: list[Row]
    photo_folders: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()  # what was dropped, guessed or found amiss
    terms: str | None = None
    default_styles: tuple[str, ...] = ()  # what a model of it should speak when no style is asked for
    photos_apart: bool = False  # it is published without its photos
    styled: bool = True  # False: the data names no styles
    own_splits: bool = True  # False: we made the splits

    @property
    def styles(self) -> list[str]:
        return sorted({row.style for row in self.rows}, key=str.casefold)

    @property
    def splits(self) -> list[str]:
        present = {row.split for row in self.rows}
        return [split for split in SPLITS if split in present]

    def rows_of(self, split: str) -> list[Row]:
        """The rows of a split that a user named, or of `all`."""
        name = split_name(split)
        rows = [row for row in self.rows if name in (ALL, row.split)]
        if not rows:
            raise DataError(f"{self.path} has no split {split!r}. {suggest(split, [*self.splits, ALL])}")
        return rows

    def for_styles(self, spoken: list[str]) -> "Dataset":
        """One folder of sidecars gets its style from its name. Where no one speaks that, they are plain references."""
        guessed = self.format == "sidecars" and len(self.styles) == 1
        return replace(self, styled=False) if guessed and not matching_styles(self.styles[0], spoken) else self

    def announced(self) -> "Dataset":
        """Log the notes as warnings, for a caller that does not show them itself."""
        for note in self.notes:
            log.warning("%s", note)
        return self

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([row[:4] for row in self.rows]).encode()).hexdigest()[:16]


def split_folders(images: Iterable[str]) -> dict[str, str]:
    """Each photo's split, from the folders in its path. Beside `bus` and `car`, a lone `train` is a class."""
    folders = {image: tuple(image.lower().split("/")[:-1]) for image in images}
    children = defaultdict(set)
    for parts in set(folders.values()):
        for depth, name in enumerate(parts):
            children[parts[:depth]].add(name)
    of_splits = {parent for parent, names in children.items() if len(names & SPLIT_NAMES.keys()) >= min(2, len(names))}
    return {
        image: next((name for at, name in enumerate(parts) if name in SPLIT_NAMES and parts[:at] in of_splits), "")
        for image, parts in folders.items()
    }


def split_name(split: str) -> str:
    name = split.strip().lower()
    return SPLIT_NAMES.get(name, name)
