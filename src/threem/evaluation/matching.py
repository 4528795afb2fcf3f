"""Which result belongs to which references. Anything doubtful is an error, never a guess."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from threem.data import Dataset, Row
from threem.data.formats.coco import coco_id
from threem.data.records import ALL, split_name
from threem.errors import DataError, first_few
from threem.evaluation.records import Item
from threem.text.styles import counterparts, find_style


class PhotoNames:
    """Finds a reference photo from a result's COCO id, or from its path as `threem caption` found it."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._ids = {row.image: row.image_id for row in rows}
        self._exact = {_composed(image): image for image in self._ids}
        self._by_id: defaultdict[str, list[str]] = defaultdict(list)
        for image, image_id in self._ids.items():
            if image_id is not None:
                self._by_id[_id_key(image_id)].append(image)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for image in self._ids:
            by_name[_name_key(image)].append(image)
        return by_name

    def find(self, result: Row) -> str | None:
        by_id = [] if result.image_id is None else self._by_id.get(_id_key(result.image_id), [])
        if result.image == result.image_id and len(by_id) == 1:  # an id and no more, which may look like a name
            return by_id[0]
        if exact := self._exact.get(_composed(result.image)):
            return exact
        named = self._by_name.get(_name_key(result.image)) or by_id
        if len(named) > 1:
            steps = PurePosixPath(_composed(result.image)).parts[::-1]
            named = [one for one in named if all(map(str.__eq__, steps, PurePosixPath(_composed(one)).parts[::-1]))]
        return named[0] if len(named) == 1 else None


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _name_key(image: str) -> str:
    return _id_key(coco_id(image)).casefold()


def _id_key(image_id: int | str) -> str:
    key = _composed(str(image_id))
    return key[:-2] if key.endswith(".0") and key[:-2].isdecimal() else key


def choose_split(results: Dataset, references: Dataset, split: str | None) -> str:
    """With none named: the one split of the references' own that the results lie in, or else the test split."""
    if split:
        return split_name(split)
    names = PhotoNames(references.rows)
    photos = {names.find(row) for row in results.rows}
    if not references.own_splits:  # all, unless these are just the photos that `evaluate` took
        held_out = {row.image for row in references.rows if row.split == "test"}
        return "test" if photos == held_out and len(photos) > 1 else ALL
    touched = {row.split for row in references.rows if row.image in photos}
    if len(touched) == 1:
        return touched.pop()
    return "test" if "test" in references.splits else ALL


def references_of(data: Dataset, rows: Iterable[Row]) -> dict[tuple[str, str], tuple[str, ...]]:
    """By photo and style."""
    found: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        found[row.image, row.style].append(row.caption)
    if blank := [image for (image, _), texts in found.items() if not all(texts)]:
        raise DataError(f"{data.path} has an empty reference for {len(blank):,} photos: {first_few(blank)}.")
    return {key: tuple(texts) for key, texts in found.items()}


def match(results: Dataset, data: Dataset, split: str, styles: Sequence[str]) -> tuple[list[Item], list[str]]:
    """One item for each reference photo in each style that the results speak, in the references' order; and notes."""
    rows = data.rows_of(split)
    names = PhotoNames(data.rows)
    if not results.rows[0].image:
        raise DataError(f"{results.path} names no photos. Results are COCO's JSON, or `threem caption --format jsonl`.")
    located = [(names.find(row), row) for row in results.rows]
    if unknown := list(dict.fromkeys(row.image for image, row in located if image is None)):
        raise DataError(
            f"{results.path} has {len(unknown):,} photos that {data.path} lacks, or that could be any of several "
            f"there: {first_few(unknown)}."
        )
    notes = []
    if not data.own_splits and split != ALL:
        notes.append(f"The references name no splits, so this is the {split} split that training makes.")
    if moved := list(dict.fromkeys(f"{row.image} as {image}" for image, row in located if _moved(row.image, image))):
        notes.append(f"{len(moved):,} photos were matched by file name, from other folders: {first_few(moved, 2)}.")
    speaks = results.styles if results.styled else data.styles
    wanted = [find_style(style, speaks) for style in styles] or speaks
    if data.styled:
        renamed = counterparts(wanted, data.styles)
        scored = set(renamed.values())
        rows = [row for row in rows if row.style in scored]
    else:  # plain references serve every style
        renamed = {style: style for style in wanted}
        rows = [row._replace(style=style) for style in wanted for row in rows]
    if not rows:
        raise DataError(f"The {split} split of {data.path} has no references in the style {first_few(wanted)}.")
    references = references_of(data, rows)
    if results.styled:
        given = [((image, renamed.get(row.style)), row.caption) for image, row in located]
    else:
        style_of = _only_styles(results, references)
        given = [((image, style_of.get(image)), row.caption) for image, row in located]

    counts = Counter(key for key, _ in given)
    several = len({style for _, style in references}) > 1
    unit = "photo-style pairs" if several else "photos"
    choosing = "--split chooses which photos are scored." if data.own_splits else "Every reference needs a result."
    for fault, keys, hint in (
        ("has more than one caption", [key for key in references if counts[key] > 1], "Are these the references?"),
        ("has no caption", [key for key in references if not counts[key]], choosing),
    ):
        if keys:
            listed = first_few(f"{image} ({style})" if several else image for image, style in keys)
            raise DataError(f"{results.path} {fault} for {len(keys):,} of {len(references):,} {unit}: {listed}. {hint}")
    captions = dict(given)
    unused = len(given) - len(references)
    if unused:
        notes.append(f"{unused:,} captions of {results.path.name} lie outside the split or the styles that are scored.")
    return [Item(*key, captions[key], texts) for key, texts in references.items()], notes


def _moved(result: str, reference: str | None) -> bool:
    folders = {PurePosixPath(name).parent.name for name in (result, reference) if name and "/" in name}
    return len(folders - {""}) > 1


def _only_styles(results: Dataset, references: Iterable[tuple[str, str]]) -> dict[str | None, str]:
    style_of: dict[str | None, str] = {}
    for image, style in references:
        if style_of.setdefault(image, style) != style:
            raise DataError(
                f"{results.path} names no styles, and {image} has references in several ({style_of[image]}, {style}). "
                "Say which it is in with --style."
            )
    return style_of
