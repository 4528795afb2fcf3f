"""`threem caption --update`: add the rows that a finished file lacks, and leave its own bytes as they are."""

import csv
import io
import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from threem.data.records import DataOptions
from threem.data.source import Source
from threem.errors import InputError
from threem.files import editing
from threem.outputs.file import journal_of
from threem.outputs.formats import FORMATS, Records, escape_formula
from threem.text.display import printable
from threem.text.styles import fold_style

log = logging.getLogger(__name__)


class Update:
    def __init__(self, form: str, path: Path, styles: list[str], encoding: str | None) -> None:
        self._form = form
        self._path = path
        self._styles = styles
        self._options = DataOptions(encoding=encoding)
        self._has: defaultdict[str, set[str]] = defaultdict(set)  # by photo, its styles in the file
        self._captions: list[str] = []
        try:
            for image, style, caption in self._rows(Source(path, self._options)):
                self._has[_key(image)].add(fold_style(style))
                self._captions.append(str(caption))
        except (LookupError, TypeError, AttributeError, csv.Error):
            raise InputError(
                f"--update needs {path} to be {form} as threem writes it, "
                "with image, style and caption in every row and nothing else."
            ) from None

    def pending(self, photos: list[str]) -> list[str]:
        keys = {_key(photo) for photo in photos}
        names = {os.path.basename(key) for key in keys}
        moved = [key for key in self._has if os.path.basename(key) in names and not os.path.exists(key)]
        if moved and keys.isdisjoint(self._has):
            raise InputError(
                f"{self._path} seems to name these photos by other paths, so each would be added again. "
                "Run the command in the folder where the file was made."
            )
        todo = [photo for photo in photos if any(self.lacks(photo, style) for style in self._styles)]
        log.info("%d of %d photos are in %s already.", len(photos) - len(todo), len(photos), self._path)
        return todo

    def kept_captions(self) -> list[str]:
        return self._captions

    def write(self, records: Records) -> None:
        """The file is read again each time, since its owner may be editing it."""
        source = Source(self._path, self._options)
        try:
            content = self._extended(source, records)
        except UnicodeEncodeError:
            raise InputError(f"{self._path} is not Unicode, and cannot hold a new row. Save it as UTF-8.") from None
        with editing(self._path) as scratch:
            scratch.write_bytes(content)

    def close(self, empty: bool) -> None:
        journal_of(self._path).unlink(missing_ok=True)

    def lacks(self, photo: str, style: str) -> bool:
        return fold_style(style) not in self._has.get(_key(photo), ())

    def _rows(self, source: Source) -> Iterator[tuple[str, str, object]]:
        """Each one's image, style and caption."""
        if not source.text.strip():
            return
        if self._form == "text":
            image = ""
            for line in source.lines:
                if not line.startswith(" "):
                    image = line or image
                elif line.strip():
                    yield image, re.split(r"\s{2,}", line.strip())[0], line
        elif self._form == "csv":
            _, header, rows = _table(source)
            for row in rows:
                cells = dict(zip(header, (re.sub(r"^'(?=['\s]*[=+\-@])", "", cell) for cell in row), strict=False))
                if "".join(row).strip():
                    yield cells["image"], cells["style"], cells.get("caption", "")
        else:
            for record in [source.json] if isinstance(source.json, dict) else source.json:
                yield record["file_name" if self._form == "coco" else "image"], record["style"], record.get("caption")

    def _extended(self, source: Source, records: Records) -> bytes:
        form = FORMATS[self._form]
        if not source.text.strip():
            return (form.opening + form.render_photo(records) + form.closing).encode(errors="surrogateescape")

        def encoded(text: str) -> bytes:
            return text.encode(source.encoding, errors="surrogateescape")

        newline = next(iter(re.findall(r"\r\n|\r|\n", source.text)), "\n")
        if self._form == "coco":
            end = source.bytes.rindex(encoded("]"))
            last = source.bytes.rfind(encoded("}"), 0, end)
            cut = end if last < 0 else last + len(encoded("}"))
            rows = ("" if last < 0 else form.between) + form.render_photo(records)
            return source.bytes[:cut] + encoded(rows.replace("\n", newline)) + source.bytes[cut:]
        if self._form == "csv":
            separator, header, _ = _table(source)
            cells = [[escape_formula(record.get(column, "")) for column in header] for record in records]
            csv.writer(buffer := io.StringIO(), delimiter=separator, lineterminator=newline).writerows(cells)
            rows = buffer.getvalue()
        else:
            rows = form.render_photo(records).replace("\n", newline)
        return source.bytes + encoded(("" if source.text.endswith(("\r", "\n")) else newline) + rows)


def _table(source: Source) -> tuple[str, list[str], Iterator[list[str]]]:
    """Its separator, header and rows. A spreadsheet may have saved it with another separator, and more columns."""
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(source.text, newline=""), delimiter=separator)
        for row, _ in zip(rows, range(10), strict=False):
            header = [cell.strip().lower() for cell in row]
            if {"image", "style", "caption"} <= set(header):
                return separator, header, rows
    raise LookupError


def _key(image: str) -> str:
    """The text format shows a name's control characters as escapes, so they are compared in that form."""
    return unicodedata.normalize("NFC", printable(os.path.realpath(image.strip())))
