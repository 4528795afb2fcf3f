"""Recognise a data set from its content, read it, and put its rows in one form."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from threem.data.formats import FILE_READERS, FOLDER_READERS, Reader
from threem.data.records import DataOptions, Dataset, Row
from threem.data.source import Source, visible
from threem.data.splits import assign_splits
from threem.errors import DataError, InputError, first_few
from threem.files import StrPath
from threem.text.styles import FACTUAL, fold_style

MAX_CAPTION = 10_000  # characters
DATA_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json")


def read_data(path: StrPath, options: DataOptions | None = None, *, keep_empty: bool = False) -> Dataset:
    """Photos are not looked for here. `keep_empty` keeps rows with no caption, which scoring must see."""
    source = Source(Path(path), options or DataOptions())
    if not source.path.exists():
        raise DataError(f"{source.path} does not exist.")
    found = _read_folder(source) if source.path.is_dir() else _first(FILE_READERS, source)
    assert found, "the last reader of files takes any text"
    if source.options.columns and found.format not in ("table", "imagefolder"):
        source.notes.append(f"--column is for tables, and {source.path.name} is read as {found.format} data.")
    rows = [_tidy(source, row) for row in found.rows]
    empty = [row.image for row in rows if not row.caption]
    if empty and not keep_empty:
        source.notes.append(f"Dropped {len(empty):,} rows with no caption: {first_few(empty)}.")
        rows = [row for row in rows if row.caption]
    if not rows:
        raise source.error("it holds no captions.")
    styled = bool(source.options.style) or any(row.style for row in rows)
    own_splits = any(row.split for row in rows)
    rows = assign_splits(source, _name_styles(source, rows))
    images = source.options.images
    if images is not None and not Path(images).is_dir():
        raise DataError(f"--images: {images} is not a folder.")
    return replace(
        found,
        rows=rows,
        photo_folders=found.photo_folders if images is None else (Path(images),),
        notes=tuple(dict.fromkeys(source.notes)),
        styled=styled,
        own_splits=own_splits,
    )


def _first(readers: tuple[Reader, ...], source: Source) -> Dataset | None:
    for reader in readers:
        try:
            found = reader(source)
        except (KeyError, TypeError, AttributeError, ValueError) as error:  # JSON of the right kind, in a wrong shape
            fault = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)
            raise source.error(f"it looks like {reader.__module__.rpartition('.')[2]} data, but {fault}.") from error
        if found:
            return found
    return None


def _read_folder(source: Source) -> Dataset | None:
    files = [path for path in visible(source.path) if _is_data_file(path)]
    if found := _first(FOLDER_READERS, source):
        loose = found.format in ("sidecars", "imagefolder")  # these layouts can arise beside a table by accident
        if rivals := [file.name for file in files if loose and file.stem != "metadata" and _has_captions(file)]:
            raise source.error(
                f"it holds captions both as {found.format} and in {first_few(rivals)}. "
                "Name the file to read that, or move it away to read the folder."
            )
        return found
    if len(files) > 1:
        raise source.error(f"it holds several data files ({first_few(file.name for file in files)}). Name one.")
    if not files:
        raise source.error("found no captions: no table, no metadata file, and no .txt files beside the photos.")
    return _first(FILE_READERS, source.open(files[0]))


def _is_data_file(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(DATA_SUFFIXES) and path.is_file()


def _has_captions(file: Path) -> bool:
    try:
        return any(row.image for row in read_data(file).rows)
    except InputError:
        return False


def _tidy(source: Source, row: Row) -> Row:
    if len(row.caption) > MAX_CAPTION:
        raise source.error(
            f"a caption of {len(row.caption):,} characters is over the limit of {MAX_CAPTION:,}: {row.caption[:40]!r}."
        )
    image = row.image.strip().replace("\\", "/")
    if "\0" in image:
        raise source.error(f"{image!r} is not a file name.")
    caption = " ".join(_valid(row.caption).split())
    style = " ".join(_valid(row.style).split())
    return Row(posixpath.normpath(image) if "/" in image else image, caption, style, row.split, row.image_id)


def _valid(text: str) -> str:
    """JSON can hold half of an emoji, which no file or terminal can."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def _name_styles(source: Source, rows: list[Row]) -> list[Row]:
    """`Romantic` and `romantic` are one style. It takes the commonest spelling, and lower case in a tie."""
    unnamed = [row.image or row.caption for row in rows if not row.style]
    if 0 < len(unnamed) < len(rows) and not source.options.style:
        raise source.error(
            f"{len(unnamed):,} rows have no style ({first_few(unnamed)}). Fill it in, or give one with --style."
        )
    fallback = " ".join((source.options.style or FACTUAL).split())
    spellings: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for spelling, count in Counter(row.style or fallback for row in rows).items():
        spellings[fold_style(spelling)].append((count, spelling))
    names: dict[str, str] = {}
    for folded, group in spellings.items():
        _, name = max(group, key=lambda pair: (pair[0], pair[1] == folded, -len(pair[1])))
        names |= {spelling: name for _, spelling in group}
    return [Row(*row[:2], names[row.style or fallback], *row[3:]) for row in rows]
