"""Tables: CSV and its kin, xlsx, JSON Lines and JSON arrays."""

import ast
import contextlib
import csv
import io
import itertools
import re
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from threem.data.formats.columns import ID_NAMES, candidates, find_columns, plain_name
from threem.data.records import Dataset, Row, whole_row
from threem.data.source import Source, text_of
from threem.errors import DataError, SetupError
from threem.photos.names import PHOTO_NAME

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # rows; a title and notes may stand above it
MAX_CELLS = 20_000_000
# `threem caption --format csv` puts an apostrophe before what a spreadsheet would run as a formula.
_GUARD = re.compile(r"^'(?='*[=+\-@])")
_MAY_BE_GUARDED = re.compile(r"'[=+\-@]")
_QUOTED = re.compile("|".join(rf"{quote}(?:[^{quote}\\]|\\.)*{quote}" for quote in "'\""))
_RULE = re.compile(r"\s*(?::?-+:?\s*)?")  # a cell of the line under a Markdown table's header

Lines = Iterable[tuple[int, Sequence[Any]]]  # numbered rows of cells


def read_json(source: Source) -> Dataset | None:
    if source.json is None:
        return None
    records = source.json if isinstance(source.json, list) else [source.json]
    if not all(isinstance(record, dict) for record in records):
        raise source.error(f"a JSON table is a list of objects, each with an image and a {source.text_role}.")
    plain = cache(plain_name)
    spellings = {plain(key): key for record in records for key in record}
    if not spellings:
        return source.dataset("table", [])
    tidy = ({plain(key): value for key, value in record.items()} for record in records)
    lines = ((number, [record.get(name) for name in spellings]) for number, record in enumerate(tidy, 1))
    return source.dataset("table", _rows(source, list(spellings.values()), lines, "entry"))


def read_workbook(source: Source) -> Dataset | None:
    if source.bytes.startswith(b"\xd0\xcf\x11\xe0"):
        raise source.error("it is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if not source.bytes.startswith(b"PK\x03\x04"):
        return None
    try:
        import openpyxl
    except ImportError:
        raise SetupError('Reading .xlsx needs the extra "excel": pip install ".[excel]" in threem\'s folder.') from None
    try:
        with warnings.catch_warnings(action="ignore"):
            source.check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(source.bytes)).infolist()))
            book = openpyxl.load_workbook(io.BytesIO(source.bytes), read_only=True, data_only=True)
            sheets = {sheet.title: _sheet_lines(source, sheet) for sheet in book.worksheets}
    except DataError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise source.error(f"it is an archive, and not a readable .xlsx workbook ({error}).") from error
    tables = {name: found for name, lines in sheets.items() if (found := _find_header(source, lines))}
    if not tables:
        raise _no_header(source, [line for lines in sheets.values() for line in lines])
    if len(tables) > 1:
        raise source.error(f"the sheets {', '.join(tables)} each hold captions. Put them on one sheet.")
    [(name, (_, start))] = tables.items()
    return source.dataset("table", _below_header(source, sheets[name], start, "row"))


def _sheet_lines(source: Source, sheet: Any) -> list[Any]:
    """A sheet may claim any size, or hold one stray cell far out, and every row would be padded to match."""
    from openpyxl.utils.escape import unescape  # Excel writes a carriage return as _x000D_

    sheet.reset_dimensions()
    lines = []
    cells = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if (cells := cells + len(row)) > MAX_CELLS:
            raise source.error(f"the sheet {sheet.title} is over the limit of {MAX_CELLS:,} cells.")
        if row:
            lines.append((number, [unescape(cell) if isinstance(cell, str) else cell for cell in row]))
    return lines


def read_delimited(source: Source) -> Dataset | None:
    named = re.match(r'"?sep=(.)"?[,;\t]*[\r\n]', source.text, re.IGNORECASE)
    heads = {separator: _head(source, separator) for separator in (named[1] if named else SEPARATORS)}
    found = {separator: header for separator, head in heads.items() if (header := _find_header(source, head))}
    if not found:
        if source.path.suffix.lower() in (".csv", ".tsv") or source.options.columns:
            raise _no_header(source, max(heads.values(), key=lambda head: sum(len(cells) for _, cells in head)))
        return None
    separator = max(found, key=lambda each: found[each][0])
    start = found[separator][1]
    try:
        rows = _below_header(source, _split(source, separator, csv.QUOTE_MINIMAL), start, "line")
    except _QuotingError:
        if separator != "\t":
            raise
        # Most programs write TSV without quoting.
        rows = _below_header(source, _split(source, separator, csv.QUOTE_NONE), start, "line")
    if _MAY_BE_GUARDED.search(source.text):
        rows = [row._replace(**{key: _GUARD.sub("", getattr(row, key)) for key in Row._fields[:3]}) for row in rows]
    return source.dataset("table", rows)


class _QuotingError(DataError):
    pass


def _split(source: Source, separator: str, quoting: Any) -> Iterator[tuple[int, Sequence[Any]]]:
    text = source.text
    if quoting == csv.QUOTE_MINIMAL:  # padding after a closing quote is harmless, yet a strict reader refuses it
        text = re.sub(rf'"(?<!"") +(?=[\r\n]|\Z|{re.escape(separator)} *")', '"', text)
    # Two stray quotes make one valid cell of all the rows between them.
    swallowed = re.compile(rf"[\r\n].*(?:{PHOTO_NAME} *{re.escape(separator)}|{re.escape(separator)}.*{PHOTO_NAME})")
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes four bytes a character
    reader = csv.reader(stream, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and any(map(swallowed.search, cells)):
                raise _QuotingError(f"{source.path}: line {number} opens a quote that runs on over other photos' rows.")
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        problem = f"line {number} has a stray or unclosed quote, or a cell too long ({error})"
        raise _QuotingError(f"{source.path}: {problem}.") from error


def _head(source: Source, separator: str) -> list[tuple[int, Sequence[Any]]]:
    reader = csv.reader(io.StringIO(source.text[:100_000], newline=""), delimiter=separator, skipinitialspace=True)
    return list(enumerate(itertools.islice(reader, HEADER_WITHIN), 1))


def _find_header(source: Source, lines: Sequence[tuple[int, Sequence[Any]]]) -> tuple[int, int] | None:
    """The row that names the most roles: how many, and its position."""
    best = None
    for position, (_, cells) in enumerate(lines[:HEADER_WITHIN]):
        headers = [text_of(cell) for cell in cells]
        roles = {role for role in ("image", "caption", "style", "split") if candidates(source, headers, role)}
        if "caption" in roles and (position == 0 or len(roles) > 1) and (best is None or len(roles) > best[0]):
            best = (len(roles), position)
    return best


def _no_header(source: Source, lines: Lines) -> DataError:
    filled = [[text_of(cell) for cell in cells if text_of(cell).strip()] for _, cells in lines]
    widest = max(filled[:HEADER_WITHIN], key=len, default=[])
    if not widest:
        return source.error("it is empty.")
    if source.text_role == "note":
        return source.error(f"found no header image,note; the likeliest row reads {', '.join(widest):.120}.")
    return source.error(
        f"found no header with a caption column; the likeliest row reads {', '.join(widest):.120}. "
        "Add a header such as image,style,caption, or name the columns with --column caption=NAME --column image=NAME."
    )


def _below_header(source: Source, lines: Lines, start: int, unit: str) -> list[Row]:
    rest = itertools.islice(lines, start, None)
    _, header_cells = next(rest)
    headers = [text_of(cell) for cell in header_cells]
    while not headers[-1].strip():
        headers.pop()
    below = (line for line in rest if line[1] != header_cells)
    first = [line for line in itertools.islice(below, 1) if not all(_RULE.fullmatch(text_of(cell)) for cell in line[1])]
    return _rows(source, headers, itertools.chain(first, below), unit)


def _listed(cell: Any) -> list[Any]:
    """A cell's captions. pandas writes a list of them into a CSV as Python or NumPy, with no commas, prints it."""
    if isinstance(cell, str) and re.fullmatch(r"""\[['"].*['"]\]""", cell.strip(), re.DOTALL):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if not _QUOTED.sub("", cell).strip("[], \r\n"):
                return [ast.literal_eval(one) for one in _QUOTED.findall(cell)]
            return list(ast.literal_eval(cell.strip()))
    return cell if isinstance(cell, list) else [cell]


def _rows(source: Source, headers: list[str], lines: Lines, unit: str) -> list[Row]:
    columns = find_columns(source, headers)
    width = len(headers)
    id_place = next((place for place, header in enumerate(headers) if plain_name(header) in ID_NAMES), -1)
    pick = itemgetter(*(columns.get(role, -1) for role in ("image", "caption", "style", "split")), id_place)
    padding = [""] * width  # for a short line, and at -1 for a column that the table lacks
    rows = []
    photoless = []
    for number, cells in lines:
        if len(cells) > width and any(text_of(cell).strip() for cell in cells[width:]):
            raise source.error(
                f"{unit} {number} has {len(cells)} cells and the header {width}. "
                f"Put quotes around a {source.text_role} that holds the separator."
            )
        image, captions, style, split, image_id = pick([*cells, *padding])
        try:
            image = text_of(image).strip()
            style = sys.intern(text_of(style).strip())
            split = sys.intern(text_of(split).strip())
            image_id = text_of(image_id).strip() or None
            plain = type(captions) is str and "[" not in captions
            texts = [captions] if plain else [text_of(caption) for caption in _listed(captions)]
        except TypeError as error:
            raise source.error(f"{unit} {number}: {error}.") from error
        if image or ("image" not in columns and "".join(texts).strip()):
            for text in texts:
                rows.append(whole_row((image, text, style, split, image_id)))
        elif "".join(texts).strip():
            photoless.append(number)
    if photoless:
        source.notes.append(f"Dropped {len(photoless):,} rows that name no photo, the first at {unit} {photoless[0]}.")
    return rows
