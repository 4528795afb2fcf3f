"""Recognise a data set from its content, read it, and put its rows in one form."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from threem.data.formats import FILE_READERS, FOLDER_READERS, Reader
from threem.data.records import DataOptions, Dataset, Row, whole_row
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
    source.release()
    rows = found.rows
    _tidy(source, rows)
    empty = [row.image for row in rows if not row.caption]
    if empty and not keep_empty:
        source.notes.append(f"Dropped {len(empty):,} rows with no caption: {first_few(empty)}.")
        rows = [row for row in rows if row.caption]
    if not rows:
        raise source.error("it holds no captions.")
    styles = Counter(row.style for row in rows)
    styled = bool(source.options.style) or any(map(_tidy_text, styles))
    own_splits = any(row.split for row in rows)
    names = _style_names(source, rows, styles)
    for at, split in enumerate(assign_splits(source, rows)):
        image, caption, style, own_split, image_id = rows[at]
        if split != own_split or style != names[style]:
            rows[at] = whole_row((image, caption, names[style], split, image_id))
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


def _tidy(source: Source, rows: list[Row]) -> None:
    """In place, since there may be millions and most are tidy already."""
    for at, row in enumerate(rows):
        if len(row.caption) > MAX_CAPTION:
            limit = f"is over the limit of {MAX_CAPTION:,}: {row.caption[:40]!r}"
            raise source.error(f"a caption of {len(row.caption):,} characters {limit}.")
        image = row.image.strip().replace("\\", "/")
        if "\0" in image:
            raise source.error(f"{image!r} is not a file name.")
        if "/" in image:
            image = posixpath.normpath(image)
        caption = _tidy_text(row.caption)
        if image != row.image or caption != row.caption:
            rows[at] = row._replace(image=image, caption=caption)


def _tidy_text(text: str) -> str:
    if not text.isascii():  # JSON can hold half of an emoji, which no file or terminal can
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())


def _style_names(source: Source, rows: list[Row], counts: Counter[str]) -> dict[str, str]:
    """`Romantic` and `romantic` are one style. It takes the commonest spelling, and lower case in a tie."""
    blank = {style for style in counts if not _tidy_text(style)}
    if blank and len(blank) < len(counts) and not source.options.style:
        unnamed = [row.image or row.caption for row in rows if row.style in blank]
        raise source.error(
            f"{len(unnamed):,} rows have no style ({first_few(unnamed)}). Fill it in, or give one with --style."
        )
    fallback = " ".join((source.options.style or FACTUAL).split())
    spellings = {style: _tidy_text(style) or fallback for style in counts}
    groups = defaultdict[str, Counter[str]](Counter)
    for style, spelling in spellings.items():
        groups[fold_style(spelling)][spelling] += counts[style]
    chosen = {
        folded: max(group, key=lambda spelling: (group[spelling], spelling == folded, -len(spelling)))
        for folded, group in groups.items()
    }
    return {style: chosen[fold_style(spelling)] for style, spelling in spellings.items()}
