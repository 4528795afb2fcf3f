"""A file that a user brought: its bytes, its text in whatever encoding, and its JSON."""

import codecs
import gc
import gzip
import io
import json
import re
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import chardet

from threem.data.records import DataOptions, Dataset, Row
from threem.errors import DataError
from threem.photos.names import LITTER

MAX_BYTES = 2**30
MAX_NESTING = 100
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d\0]")  # Western text has no such run of accents
_MARKUP = re.compile(
    r"\ufeff?\s*(?:(?P<RTF>\{\\rtf)|(?P<PDF>%PDF-)|(?P<XML><\?xml)|(?P<HTML><(?:!doctype|html|head|meta|body|table)\b))",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"\r*\n|\r")


@dataclass
class Source:
    """A file or a folder. Sources opened from it share its options and its notes."""

    path: Path
    options: DataOptions = field(default_factory=DataOptions)
    notes: list[str] = field(default_factory=list)
    text_role: str = "caption"  # what a table's text is: "caption" or "note"

    def open(self, path: Path) -> "Source":
        return Source(path, self.options, self.notes)

    def dataset(self, name: str, rows: list[Row], *photo_folders: Path, **about: Any) -> Dataset:
        folders = photo_folders or (self.path if self.path.is_dir() else self.path.parent,)
        return Dataset(self.path, name, rows, folders, **about)

    def error(self, message: str) -> DataError:
        return DataError(f"{self.path}: {message}")

    @cached_property
    def bytes(self) -> bytes:
        """What is too large is found without holding it: a file by its size, and a packed one by unpacking it twice."""
        try:
            size = self.path.stat().st_size
            with self.path.open("rb") as file:
                content = b"" if size > MAX_BYTES else file.read(size or MAX_BYTES + 1)  # a pipe has no size
            size = max(size, len(content))
            if content.startswith(b"\x1f\x8b"):
                with gzip.open(io.BytesIO(content)) as packed:
                    size = packed.seek(MAX_BYTES + 1)
                content = b"" if size > MAX_BYTES else gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise DataError(f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}.") from error
        self.check_size(size)
        return content

    def check_size(self, size: int) -> None:
        if size > MAX_BYTES:
            raise self.error(f"it is over the limit of {MAX_BYTES >> 20:,} MB for one file, unpacked.")

    @cached_property
    def text(self) -> str:
        try:
            guessed_windows = self._codec == "Windows-1252" and not self.options.encoding
            text = self._windows_text() if guessed_windows else self.bytes.decode(self._codec)
        except LookupError:
            raise DataError(f"Unknown encoding {self._codec!r}.") from None
        except UnicodeError as error:
            raise self.error(f"it is not a text file in {self._codec} ({error}). --encoding names another.") from error
        if markup := _MARKUP.match(text):
            raise self.error(f"it is {markup.lastgroup}, and not plain text. Save it as plain text or CSV.")
        if "\0" in text:
            raise self.error("it is not a text file.")
        return text.replace("\ufeff", "").rstrip("\x1a")

    @cached_property
    def _codec(self) -> str:
        if self.options.encoding:
            return self.options.encoding
        found = chardet.detect(self.bytes, include_encodings=ENCODINGS, max_bytes=len(self.bytes) or 1)
        return found["encoding"] or "utf-8"

    @property
    def encoding(self) -> str:
        """One in which more text can follow these bytes, with no second byte-order mark."""
        name = codecs.lookup(self._codec).name.removesuffix("-sig")
        if name in ("utf-16", "utf-32"):
            return f"{name}-le" if self.bytes.startswith(codecs.BOM_LE) else f"{name}-be"
        return "utf-8" if name == "ascii" else name

    @cached_property
    def lines(self) -> list[str]:
        """Not `splitlines`, which also breaks at a form feed or U+2028 inside a caption."""
        return _LINE_BREAK.split(self.text)

    def first_lines(self, count: int) -> list[str]:
        return _LINE_BREAK.split(self.text, maxsplit=count)[:count]

    def release(self) -> None:
        """Let go of the content, which may be far larger than the rows that were read from it."""
        for name in ("bytes", "text", "lines", "json"):
            vars(self).pop(name, None)

    @cached_property
    def json(self) -> Any:
        """The file's JSON value, a list for JSON Lines, or None if it is neither."""
        if not re.match(r'\s*(?:\{\s*["}]|\[\s*(?:[\[\]{"]|\Z))', self.text):
            return None
        vars(self).pop("bytes", None)  # parsing takes the most memory, and the file can be read again
        try:
            try:
                value = json.loads(self.text)
                del self.text
                return _shallow(value)
            except json.JSONDecodeError as error:
                if error.msg != "Extra data":
                    raise
            return _shallow([self._json_line(line, at) for at, line in enumerate(self.lines, 1) if line.strip()])
        except RecursionError:
            raise self.error(f"its JSON is nested too deeply: the limit is {MAX_NESTING} levels.") from None
        except ValueError as error:
            raise self.error(f"it is not valid JSON: {error}.") from error

    def _json_line(self, line: str, number: int) -> Any:
        try:
            return json.loads(line)
        except json.JSONDecodeError as error:
            raise self.error(f"line {number} is not valid JSON: {error.msg}.") from error

    def _windows_text(self) -> str:
        """Excel's plain CSV. No library reads a file that is so only in part, or refuses one in another script."""
        lines = []
        for number, line in enumerate(self.bytes.splitlines(keepends=True), 1):
            try:
                lines.append(line.decode())
            except UnicodeDecodeError:
                if _ANOTHER_SCRIPT.search(line):
                    problem = f"line {number} is neither UTF-8 nor Windows-1252. Name its encoding with --encoding."
                    raise self.error(problem) from None
                lines.append(line.decode("cp1252"))
        self.notes.append(f"{self.path.name} is not UTF-8 and was read as Windows-1252; --encoding names another.")
        return "".join(lines)


def _shallow(value: Any) -> Any:
    """The parser's own limit depends on the version of Python."""
    level = [value]
    for _ in range(MAX_NESTING):
        level = gc.get_referents(*level)  # what its lists and objects hold, many times quicker than a loop
    if any(isinstance(one, dict | list) for one in level):
        raise RecursionError
    return value


def files_named(folder: Path, names: tuple[str, ...], depth: int) -> list[Path]:
    """Files with one of these lower-case names, at most `depth` folders down."""
    found: list[Path] = []
    for path in visible(folder):
        if path.name.lower() in names and path.is_file():
            found.append(path)
        elif depth and path.suffix.lower() not in (".jpg", ".png") and path.is_dir():
            found += files_named(path, names, depth - 1)
    return found


def visible(folder: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if not (p.name.startswith("~$") or LITTER.fullmatch(p.name)))
    except OSError:
        return []


def text_of(value: Any) -> str:
    """A cell or a JSON value that should be text. A spreadsheet gives 7.0 for 7."""
    if type(value) is str:
        return value
    if isinstance(value, dict | list):
        raise TypeError(f"found {json.dumps(value):.40} where text belongs")
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
