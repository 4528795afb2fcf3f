"""The text of `threem caption`'s output formats, a photo at a time."""

import csv
import io
import json
import mimetypes
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threem.data.formats.coco import coco_id
from threem.errors import InputError
from threem.photos.names import is_photo_name
from threem.photos.raw import is_raw_name
from threem.text.display import aligned, printable

Records = list[dict[str, Any]]  # one photo's captions
CSV_COLUMNS = ("image", "style", "caption", "logprob")


@dataclass(frozen=True)
class Format:
    render_photo: Callable[[Records], str]
    opening: str = ""
    between: str = ""
    closing: str = ""


def _text(records: Records) -> str:
    rows = [[f"  {one['style']}", one["caption"] + ("" if one["finished"] else " [cut short]")] for one in records]
    return f"{printable(records[0]['image'])}\n{aligned(rows)}\n"


def _jsonl(records: Records) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def _csv(records: Records) -> str:
    rows = ([escape_formula(record[key]) for key in CSV_COLUMNS] for record in records)
    csv.writer(buffer := io.StringIO()).writerows(rows)
    return buffer.getvalue()


def escape_formula(cell: object) -> object:
    """A spreadsheet runs a cell that starts with one of these as a formula. Our reader takes the apostrophe off."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"['\s]*[=+\-@]", cell) else cell


def _coco(records: Records) -> str:
    image = Path(records[0]["image"]).as_posix()
    names = {"image_id": coco_id(image), "file_name": image}
    return ",\n".join(json.dumps(names | {"style": one["style"], "caption": one["caption"]}) for one in records)


FORMATS = {
    "text": Format(_text),
    "jsonl": Format(_jsonl),
    "csv": Format(_csv, opening=",".join(CSV_COLUMNS) + "\r\n"),
    "coco": Format(_coco, opening="[\n", between=",\n", closing="\n]\n"),
}
SUFFIX_FORMATS = {".jsonl": "jsonl", ".csv": "csv", ".json": "coco"}
_PLAIN_TEXT = ("", ".txt", ".text", ".log", ".out", ".md")
_UNKNOWN_TO_MIMETYPES = (
    ".xmp",
    ".xlsx",
    ".ods",
    ".docx",
    ".odt",
    ".yaml",
    ".yml",
    ".toml",
    ".parquet",
    ".ndjson",
    ".db",
    ".sqlite",
)
_ALWAYS_REFUSED = (".xmp", ".xlsx", ".xls", ".ods")
_ADVICE = {".xmp": "threem tag writes XMP.", ".html": "threem alt fills in a page's alt text."}


def format_for(output: str | None, asked: str | None) -> str:
    """By --format, or else by the file's extension. Plain text never goes under the name of another format."""
    suffix = Path(output or "").suffix.lower()
    known = suffix in _UNKNOWN_TO_MIMETYPES or suffix in mimetypes.MimeTypes().types_map[True] or suffix == ".gz"
    foreign = known and suffix not in (*SUFFIX_FORMATS, *_PLAIN_TEXT)
    if (foreign and not asked) or suffix in _ALWAYS_REFUSED or is_photo_name(f"a{suffix}") or is_raw_name(f"a{suffix}"):
        advice = _ADVICE.get(suffix, "Name a .csv file, which any spreadsheet opens, or a .jsonl, .json or .txt one.")
        raise InputError(f"threem caption does not write {suffix}. {advice}")
    return asked or SUFFIX_FORMATS.get(suffix, "text")
