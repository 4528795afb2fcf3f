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
_TEMPLATE_CODE = re.compile(  # Jekyll's and Hugo's
    r"\{%-?\s*(highlight|comment)\b.*?\{%-?\s*end\1|\{\{<\s*highlight\b.*?\{\{<\s*/\s*highlight", re.S
)
_ADMONITION = re.compile(
    r"^( *)(?:!!!|\?\?\?\+?|===) (?=\S)", re.M
)  # MkDocs indents what they hold, as a list item does
_FOOTNOTE = re.compile(r"^\[\^[^\]\s]+\]:", re.M)
_IMG = r"(?P<tag><img)(?=[\s/>])"
_PLACES = {False: re.compile(_IMG, re.I), True: re.compile(rf"{_IMG}|(?<!\\)!\[(?=[ \t]*\])", re.I)}  # by `is_markdown`


@dataclass(frozen=True)
class BareImage:
    url: str | None  # None: it looks like an image, but is none in standard Markdown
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
        code = [range(*match.span()) for match in _TEMPLATE_CODE.finditer(self.text)]
        places = _PLACES[self.is_markdown].finditer(self.text, start)
        places = (place for place in places if not any(place.start() in span for span in code))
        marks = {place.end(): f" {MARK}={place.end()} " if place["tag"] else f"{MARK}{place.end()}" for place in places}
        marked = _inserted(self.text, marks)[start:]
        if self.is_markdown:
            from markdown_it import MarkdownIt

            lines = re.sub(r"\r\n?", "\n", marked)
            as_lists = _FOOTNOTE.sub("-  ", _ADMONITION.sub(r"\1-   ", lines))
            marked = MarkdownIt("commonmark").enable("table").render(as_lists)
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
    _CODE = ("code", "pre", *CDATA_CONTENT_ELEMENTS)

    def __init__(self) -> None:
        super().__init__()
        self.images: list[BareImage] = []
        self._base = ""
        self._in_code = False

    def handle_endtag(self, tag: str) -> None:
        self._in_code &= tag not in self._CODE

    def handle_data(self, data: str) -> None:
        offsets = [] if self._in_code else re.findall(rf"{MARK}(\d+)\s*\]\(", data)
        self.images += [BareImage(None, int(offset), is_tag=False) for offset in offsets]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in reversed(attrs)}  # the first of two counts
        self._in_code |= tag in self._CODE
        if tag == "base":
            self._base = self._base or values.get("href", "")
        decorative = values.get("role") in ("presentation", "none") or values.get("aria-hidden") == "true"
        if tag != "img" or decorative:
            return
        first_of_set = values.get("srcset", "").strip().partition(" ")[0].rstrip(",")
        url = (values.get("data-src") or values.get("src") or first_of_set).strip()  # lazy loaders put a blank in src
        if self._base:
            url = urljoin(self._base, url)
        has_alt = any(re.search(r"(?<![\w-])alt\b|\{[{%]", name) for name in values)  # a template may supply it
        if not has_alt and values.get(MARK, "").isdecimal():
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
