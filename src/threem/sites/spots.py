"""Where in a page's text an image may lack alt text, and what putting it in there takes."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from threem.photos.names import PHOTO_NAME
from threem.sites.pages import OTHER_MARKUP, Page

Syntax = Literal["tag", "markdown", "pandoc", "figure", "wiki"]

_TAG = r"(?P<tag><(?:(?i:img|input|amp-img)|\w*(?:Image|Img|Picture|Figure)))(?=[\s/>])"
_MARKDOWN = r"(?<!\\)(?P<markdown>!\[)(?=[ \t]*(?P<size>\\?\|?\d+(?:x\d+)?)?\])"
_WIKI = r"(?<!\\)(?P<wiki>!\[\[(?P<file>[^\[\]|#\\\n]+\.(?i:\w{3,4}))(?:#[^\[\]|\n]*)?)(?= *(?:\\?\|[ \dx]*)?\]\])"
_IN_HTML = re.compile(_TAG)
_IN_MARKDOWN = re.compile(f"{_TAG}|{_WIKI}|{_MARKDOWN}")
_REST_OF_IMAGE = re.compile(r"[ \t]*\](?:\((?:[^()\n]|\([^()\n]*\))*\)|\[[^\]\n]*\])(?P<attributes>\{[^{}\n]*\})?")
_IN_OTHER_MARKUP = re.compile(
    rf"""\.\.\ (?:\|[^|\n]*\|\ )?(?:image|figure)::[^\n]*+(?!(?:\n[ \t]+:[^\n]*)*?\n[ \t]+:alt:)   # reStructuredText
    | image::?[^\s\[]+\[(?!alt=|[^,=\]]+[,\]])                                                   # AsciiDoc
    | \[\[[^\]\n]*{PHOTO_NAME}\]\] | !\[\]\(                                                     # Org, and a notebook
    """,
    re.X,
)


@dataclass(frozen=True)
class Spot:
    """Something that may be an image without alt text. Only rendering the page tells whether it is one."""

    offset: int  # in the text, just after the marks that open it
    syntax: Syntax
    name: str = ""  # of a tag as it is written, or of the file that a wiki link names
    is_sized: bool = False  # as in Obsidian's ![|300](a.jpg)


def spots_in(page: Page, text: str, start: int = 0) -> Iterator[Spot]:
    """`text` is the page's, or a piece of its template code."""
    is_markdown = page.dialect not in ("html", "other")
    for found in (_IN_MARKDOWN if is_markdown else _IN_HTML).finditer(text, start):
        if found["tag"]:
            yield Spot(found.end(), "tag", found["tag"][1:])
        elif found["wiki"] and re.search(rf"{PHOTO_NAME}|\.svg$", found["file"]):
            yield Spot(found.end(), "wiki", found["file"].strip())
        elif found["markdown"] and ("|" in (found["size"] or "|") or page.site.generator == "obsidian"):
            yield Spot(found.end(), "pandoc" if page.dialect == "pandoc" else "markdown", is_sized=bool(found["size"]))


def offsets_in_other_markup(page: Page) -> list[int]:
    is_other = page.path.suffix.lower() in OTHER_MARKUP
    return [found.start() for found in _IN_OTHER_MARKUP.finditer(page.text)] if is_other else []


def attributes_after(page: Page, spot: Spot) -> str | None:
    """Those in braces after a Markdown image, as pandoc and kramdown have them. None if its end is not found."""
    rest = _REST_OF_IMAGE.match(page.text, spot.offset)
    return rest and (rest["attributes"] or "")


def insertion(page: Page, spot: Spot, alt: str) -> tuple[int, str]:
    """Where the alt text goes, and what is written there so that every generator shows the text itself."""
    alt = " ".join(alt.split())
    if spot.syntax == "figure":  # an argument is not HTML, and Hugo escapes it
        return spot.offset, f' alt="{_without_marks(alt)}"'
    if spot.syntax == "wiki":  # a link has no escapes, but for the bar's in a table
        start, end = page.text.rfind("\n", 0, spot.offset) + 1, page.text.find("\n", spot.offset)
        in_table = "|" in re.sub(r"\[\[.*?\]\]", "", page.text[start : None if end < 0 else end])
        return spot.offset, ("\\|" if in_table else "|") + _without_marks(alt)
    if spot.syntax == "markdown" and page.site.generator == "hugo":  # older ones show any escape as it is written
        plain = re.sub(r"[*_~]", "", _without_marks(alt)).replace("<", "‹").replace(">", "›")
        plain = re.sub(r"-{2,}", "–", plain).replace("'", "’").replace("...", "…")  # or its typographer makes entities
        return spot.offset, _encodable(plain, page)
    if spot.syntax == "markdown":
        # Python-Markdown knows fewer escapes than the others do. Braces would be run, and a bar would split a table.
        escaped = re.sub(r"[<>~${}|]|&(?=\S)", lambda mark: f"&#{ord(mark[0])};", alt)
        text = re.sub(r"[\\`*_\[\]]", r"\\\g<0>", escaped)
        bare_size = spot.is_sized and page.text[spot.offset :][:20].lstrip()[0].isdecimal()
        return spot.offset, _encodable(text, page) + "|" * bare_size
    value = _encodable(re.sub(r"[{}|\\`]", lambda mark: f"&#{ord(mark[0])};", html.escape(alt)), page)
    if spot.syntax == "tag":
        return spot.offset, f' alt="{value}"'
    rest = _REST_OF_IMAGE.match(page.text, spot.offset)  # pandoc prints what is in the brackets as a caption
    assert rest, "such an image is listed, and not filled"
    attribute = f'{"alt" if page.path.suffix.lower() == ".rmd" else "fig-alt"}="{value}"'
    return (rest.end() - 1, f" {attribute}") if rest["attributes"] else (rest.end(), f"{{{attribute}}}")


def _without_marks(text: str) -> str:
    """For a syntax that has no way to escape them."""
    return re.sub(r'(^|\s)"', r"\1“", text).translate(str.maketrans('"[]{}|\\`', "”()()//'"))


def _encodable(text: str, page: Page) -> str:
    return text if page.takes_any_character else text.encode("ascii", "xmlcharrefreplace").decode()
