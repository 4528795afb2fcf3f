"""Which of a user's rows a style is learned from, and which are held out for the report."""

import hashlib
import logging

from threem.data import Dataset, Row
from threem.data.locate import locate_photos
from threem.errors import DataError, StyleError, first_few
from threem.text.styles import counterparts, find_style, matching_styles

log = logging.getLogger(__name__)

MIN_EXAMPLES = 10
HELD_OUT_SHARE = 0.1
MIN_HELD_OUT = 3
MAX_HELD_OUT = 30


def rows_of_style(dataset: Dataset, name: str, from_style: str | None) -> list[Row]:
    """Data in one style is the new style, whatever it calls itself."""
    name = find_style(from_style, dataset.styles) if from_style else name
    chosen = dataset.styles if len(dataset.styles) == 1 else matching_styles(name, dataset.styles)
    if not chosen:
        chosen = list(counterparts(dataset.styles, [name]))
    if len(chosen) != 1:
        raise StyleError(
            f"{dataset.path} holds several styles ({first_few(dataset.styles)}). Pick one with --from-style."
        )
    return [row for row in dataset.rows if row.style == chosen[0]]


def has_no_photos(dataset: Dataset, rows: list[Row], named_folder: bool) -> bool:
    unnamed = sum(not row.image for row in rows)
    if unnamed == len(rows):
        return True
    if unnamed:
        raise DataError(f"{unnamed:,} of {len(rows):,} captions name no photo. Mend them, or pass --text-only.")
    if any(locate_photos(dataset, rows).values()):
        return False
    if named_folder or not dataset.photos_apart:
        raise DataError(
            f"None of the photos of {dataset.path} are under {dataset.photo_folders[0]}, such as {rows[0].image}. "
            "--images names their folder, and --text-only learns from the sentences alone."
        )
    log.warning("The photos of %s are not here, so the voice is learned from its sentences alone.", dataset.format)
    return True


def hold_out(dataset: Dataset, rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows to learn from, and a few others to report on. It never learns from what `evaluate` would score."""

    def units(rows: list[Row]) -> list[str]:
        return sorted({row.image or row.caption for row in rows}, key=lambda one: hashlib.sha256(one.encode()).digest())

    def of(*splits: str) -> list[Row]:
        return [row for row in rows if row.split in splits]

    learn, spare = (of("train") or rows, of("val")) if dataset.own_splits else (of("train", "val"), of("test"))
    if (count := len(units(learn if dataset.own_splits else rows))) < MIN_EXAMPLES:
        raise DataError(
            f"{count} different {'photos' if rows[0].image else 'sentences'} are too few to learn a voice from. "
            f"Give at least {MIN_EXAMPLES}, and 200 if you can."
        )
    if len(units(learn)) <= MIN_HELD_OUT:  # photos of one name in many folders all fall on one side
        learn = rows
        spare = []
    most = min(max(MIN_HELD_OUT, round(HELD_OUT_SHARE * count)), MAX_HELD_OUT)
    chosen = set([*units(spare), *units(learn)][: max(MIN_HELD_OUT, min(most, len(units(spare)) or most))])
    return (
        [row for row in learn if (row.image or row.caption) not in chosen],
        [row for row in dict.fromkeys(spare + learn) if (row.image or row.caption) in chosen],
    )
