"""Markdown and HTML: find the images that lack alt text, and put it in without changing another byte.

Neither parser says where in the source an inline image stands. So each place that could be one gets a numbered mark.
The marks that come out of the parsers on a real image are the places to fill.
"""

import difflib
import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin

from threem.errors import DataError

MARKDOWN = (".md", ".markdown", ".mdown", ".mkd", ".qmd")
HTML = (".html", ".htm", ".xhtml")
MAX_BYTES = 2**24
MARK = "threemaltmark"
_FRONT_MATTER = re.compile(
    r"\ufeff?(?:(---|\+\+\+)[ \t]*(?:\r\n?|\n).*?(?<=[\r\n])(?:\1|\.\.\.)[ \t]*(?=[\r\n]|\Z))?", re.S
)
_IMG = r"(?P<tag><img)(?=[\s/>])"
_PLACES = {False: re.compile(_IMG, re.I), True: re.compile(rf"{_IMG}|!\[(?=[ \t]*\])", re.I)}  # by `is_markdown`


@dataclass(frozen=True)
class BareImage:
    url: str
    offset: int  # in the text, where its alt text goes
    is_tag: bool  # False: Markdown's own syntax


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_markdown = path.suffix.lower() in MARKDOWN
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_BYTES >> 20} MB.")
        self.content = path.read_bytes()
        if b"\0" in self.content:
            raise DataError(f"{path} is UTF-16, or not text. Save it as UTF-8.")
        self.text = self.content.decode(errors="surrogateescape")  # which gives any other encoding's bytes back

    def bare_images(self) -> list[BareImage]:
        front_matter = _FRONT_MATTER.match(self.text)
        assert front_matter, "all of it is optional"
        start = front_matter.end()
        places = list(_PLACES[self.is_markdown].finditer(self.text, start))
        marks = {place.end(): f" {MARK}={place.end()} " if place["tag"] else f"{MARK}{place.end()}" for place in places}
        marked = _inserted(self.text, marks)[start:]
        if self.is_markdown:
            from markdown_it import MarkdownIt

            marked = MarkdownIt("commonmark").enable("table").render(marked)
        finder = _ImageFinder()
        finder.feed(marked)
        finder.close()
        return list({image.offset: image for image in finder.images if image.offset in marks}.values())

    def filled(self, alts: Mapping[BareImage, str]) -> str:
        insertions = {}
        for image, alt in alts.items():
            escaped = html.escape(alt) if image.is_tag else re.sub(r"[\\`*_\[\]<>&~$]", r"\\\g<0>", alt)
            # A site generator would run {{ this }}, and a table would split at |.
            escaped = re.sub(r"[{}|]", lambda mark: f"&#{ord(mark[0])};", escaped)
            if not self._is_known_utf8():
                escaped = escaped.encode("ascii", "xmlcharrefreplace").decode()
            insertions[image.offset] = f' alt="{escaped}"' if image.is_tag else escaped
        return _inserted(self.text, insertions)

    def diff(self, new: str) -> str:
        old_lines, new_lines = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (self.text, new))
        lines = difflib.unified_diff(old_lines, new_lines, self.path.as_posix(), self.path.as_posix())
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)

    def _is_known_utf8(self) -> bool:
        if re.search("[\udc80-\udcff]", self.text):
            return False
        return self.is_markdown or not self.text.isascii()


class _ImageFinder(HTMLParser):
    CDATA_CONTENT_ELEMENTS = ("script", "style", "textarea", "title", "xmp", "iframe", "noembed", "noframes")  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self.images: list[BareImage] = []
        self._base = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in reversed(attrs)}  # the first of two counts
        if tag == "base":
            self._base = self._base or values.get("href", "")
        decorative = values.get("role") in ("presentation", "none") or values.get("aria-hidden") == "true"
        if tag != "img" or decorative:
            return
        first_of_set = values.get("srcset", "").strip().partition(" ")[0].rstrip(",")
        url = (values.get("data-src") or values.get("src") or first_of_set).strip()  # lazy loaders put a blank in src
        if self._base:
            url = urljoin(self._base, url)
        if "alt" not in values and values.get(MARK, "").isdecimal():
            self.images.append(BareImage(url, int(values[MARK]), is_tag=True))
        elif match := re.fullmatch(rf"{MARK}(\d+)\s*", values.get("alt", "")):
            self.images.append(BareImage(url, int(match[1]), is_tag=False))


def _inserted(text: str, insertions: Mapping[int, str]) -> str:
    parts = []
    done = 0
    for offset in sorted(insertions):
        parts += [text[done:offset], insertions[offset]]
        done = offset
    return "".join([*parts, text[done:]])
