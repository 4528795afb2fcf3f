"""The text of `threem caption`'s output formats, a photo at a time."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threem.data.formats.coco import coco_id
from threem.text.display import aligned, printable

Records = list[dict[str, Any]]  # one photo's captions
CSV_COLUMNS = ("image", "style", "caption", "logprob")


@dataclass(frozen=True)
class Format:
    photo: Callable[[Records], str]
    opening: str = ""
    between: str = ""
    closing: str = ""


def _text(records: Records) -> str:
    rows = [[f"  {one['style']}", one["caption"] + ("" if one["finished"] else " [cut short]")] for one in records]
    return f"{printable(records[0]['image'])}\n{aligned(rows)}\n"


def _jsonl(records: Records) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def _csv(records: Records) -> str:
    rows = ([_inert(record[key]) for key in CSV_COLUMNS] for record in records)
    csv.writer(buffer := io.StringIO()).writerows(rows)
    return buffer.getvalue()


def _inert(cell: object) -> object:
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
