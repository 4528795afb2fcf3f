"""Text alone: one sentence a line, for a style that has no photos."""

import re

from threem.data.records import Dataset, Row
from threem.data.source import Source
from threem.photos.names import PHOTO_NAME

_JSON_KEY = re.compile(r'(?:^|[{,])\s*"\w+"\s*:\s*["\[{\d]')


def read_file(source: Source) -> Dataset:
    lines = [line for line in source.lines if line.strip()]
    if any(_JSON_KEY.search(line) for line in lines[:50]):
        raise source.error(f"it looks like JSON, but opens with {lines[0][:30]!r}. Remove what is not JSON.")
    if 2 * sum(bool(re.search(PHOTO_NAME, line)) for line in lines) > len(lines) // 2:
        raise source.error(
            "its lines name photos, but it has no header that says which column is which. "
            "Add one such as image,style,caption, or name the columns with --column caption=NAME --column image=NAME."
        )
    return source.dataset("text", [Row("", line) for line in lines])
