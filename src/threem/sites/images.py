"""The images of a page that lack alt text.

No parser says where in the source an inline image stands. So each spot that could be one gets a numbered mark, each
piece of template code becomes a numbered word, and the page is rendered. Where a mark comes out tells what its spot is.
A mark that comes out nowhere is reported, so a page that is misread is never called complete.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urljoin

from lxml import etree

from threem.photos.names import PHOTO_NAME
from threem.sites.pages import Page, spliced
from threem.sites.rendering import INDENTED, rendered
from threem.sites.spots import Spot, attributes_after, offsets_in_other_markup, spots_in
from threem.sites.templates import evaluated, shortcode_arguments, template_spans

MARK, CODE = "threemspot", "threemcode"
NOT_SHOWN = ("code", "pre", "script", "style", "textarea", "title", "xmp", "iframe", "noembed", "noframes")
_LAZY_SOURCE = re.compile(r"data-.*(?:lazy|src|original|echo)")  # a lazy loader puts a placeholder in src
_MARKS = re.compile(rf"{MARK}=?(\d+)")
_CODES = re.compile(rf"{CODE}(\d+)x")
_HAS_ALT = re.compile(r"""(?<![\w./#-])(?:fig-)?alt\s*[=:]|aria-label|role=["']?(?:presentation|none)|aria-hidden""")
_TINY = re.compile(r"(?<![\w-])(?:width|height):\s*[0-2](?:px)?\s*(?:;|$)")
_HIDDEN = re.compile(r"display:\s*none|visibility:\s*hidden")
_OTHER_ITEM = re.compile(r"^(?:[:~]|\(?(?:[a-zA-Z#@]|[ivx]+)[.)])\s", re.M)
_MARKDOWN_BLOCKS = ("html", "body", "ul", "ol", "li", "blockquote")
_FIGURE = re.compile(r"\{\{[<%]\s*figure(?=\s)")
_INCLUDE = re.compile(r"\{\{[<%]\s*(?!(?:rel)?ref\b)|\{%-?\s*(?!link\b|assign\b|if\b|elsif\b|unless\b|for\b|set\b)")

Element = etree._Element


@dataclass(frozen=True)
class BareImage:
    spot: Spot
    url: str
    obstacle: str = ""  # why it cannot be filled safely or well
    language: str = ""  # that its element, or one around it, declares


class PageReader:
    def __init__(self, page: Page) -> None:
        self._page = page
        spans = template_spans(page)
        self._code = {start: page.text[start:end] for (start, end), shown in spans.items() if shown}
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        spots = spots_in(page, page.text, page.body_start)
        outside = [
            spot for spot in spots if not (at := bisect_right(starts, spot.offset - 1)) or ends[at - 1] < spot.offset
        ]
        self._spots = {spot.offset: spot for spot in outside}
        changes = {span: f"{CODE}{span[0]}x" for span in spans}
        for offset, spot in self._spots.items():
            changes[offset, offset] = f" {MARK}={offset} " if spot.syntax == "tag" else f"{MARK}{offset}x"
        self._root = rendered(page, spliced(page.text, changes)[page.body_start :])
        self._base = next((base.get("href", "") for base in self._root.iter("base") if base.get("href")), "")

    def prose(self) -> str:
        """What a reader sees of it, without code."""
        texts = (text for element, text in self._texts() if _is_shown(element))
        return _CODES.sub("", _MARKS.sub("", " ".join(texts)))

    def bare_images(self) -> list[BareImage]:
        found: dict[int, BareImage | None] = {}
        for element in self._root.iter("*"):
            for name, value in element.items():
                for spot in self._spots_named(f"{name}{value}"):
                    is_own = name == (MARK if spot.syntax == "tag" else "alt")
                    found[spot.offset] = found.get(spot.offset) or (self._image(element, spot) if is_own else None)
        for element, text in self._texts():
            for spot in self._spots_named(text):
                if not self._may_not_be_code(element):
                    found.setdefault(spot.offset, self._unrendered(element, spot) if _is_shown(element) else None)
            for start in map(int, _CODES.findall(text) if _is_shown(element) else ()):
                found |= {image.spot.offset: image for image in self._in_code(start, element)}
        for spot in self._spots.values():
            found.setdefault(
                spot.offset, BareImage(spot, "", "may be an image, in a part of the page that could not be read")
            )
        images = [image for image in found.values() if image]
        if self._page.dialect == "other":
            images += [BareImage(Spot(offset, "tag"), "") for offset in offsets_in_other_markup(self._page)]
            obstacle = f"is in a {self._page.path.suffix} file, which is never changed"
            images = [BareImage(image.spot, image.url, obstacle) for image in images]
        return sorted(images, key=lambda image: image.spot.offset)

    def _spots_named(self, text: str) -> list[Spot]:
        return [self._spots[offset] for offset in map(int, _MARKS.findall(text)) if offset in self._spots]

    def _texts(self) -> Iterator[tuple[Element, str]]:
        """Each piece of text, with the element or the comment that holds it."""
        for element in self._root.iter():
            yield element, element.text or ""
            if element.tail and (parent := element.getparent()) is not None:
                yield parent, element.tail

    def _image(self, element: Element, spot: Spot) -> BareImage | None:
        """None, if it needs no alt text."""
        names = " ".join(self._restored(name) for name in element.keys())  # noqa: SIM118
        attributes = attributes_after(self._page, spot) if spot.syntax != "tag" else ""
        has_alt = re.search(r"(?<![\w-])alt\b", names) if spot.syntax == "tag" else _HAS_ALT.search(attributes or "")
        has_name = element.get("aria-label", "").strip() or element.get("aria-labelledby", "").strip()
        is_decorative = element.get("role") in ("presentation", "none")
        is_unspoken = any(one.get("aria-hidden") == "true" for one in (element, *element.iterancestors()))
        is_field = element.tag == "input" and element.get("type", "").lower() != "image"
        if has_alt or has_name or is_decorative or is_unspoken or is_field:
            return None
        lazy = sorted(filter(_LAZY_SOURCE.match, element.keys()), key=len)
        paths = (name for name in lazy if re.search(rf"[./]|{CODE}", element.get(name, "")))
        name = next(
            paths, "src" if element.get("src", "").strip() or not element.get("srcset", "").strip() else "srcset"
        )
        url = element.get(name, "").strip()
        url = evaluated(self._restored(url.split()[0].rstrip(",") if name.endswith("set") else url), self._page)
        is_component = spot.syntax == "tag" and spot.name.lower() not in ("img", "input", "amp-img")
        if is_component and not (url or element.get("img")):
            return None
        try:
            url = urljoin(self._base, url)
        except ValueError:
            return BareImage(spot, url, "is not a URL")
        if is_component:
            obstacle = f"is shown by <{spot.name}>, which may not take alt text"
        elif CODE in "".join(element.keys()):
            obstacle = "has attributes that a template makes, which may include its alt text"
        else:
            obstacle = self._obstacle_in_syntax(spot, attributes) or self._obstacle_around(element)
        return BareImage(spot, url, obstacle, _language_of(element))

    def _obstacle_in_syntax(self, spot: Spot, attributes: str | None) -> str:
        if spot.is_sized and self._page.site.generator != "obsidian":
            return "has a size in Obsidian's way, and is not in a vault"
        if spot.syntax == "pandoc" and attributes is None:
            return "is written in a way that leaves no sure place for fig-alt"
        if spot.syntax == "markdown" and self._page.site.shows_alt_text:
            return "would show its alt text as a caption, by this site's settings"
        return ""

    def _obstacle_around(self, element: Element, own_text: str = "") -> str:
        sides = [element.get(side, "").strip() for side in ("width", "height")]
        if any(re.fullmatch(r"[0-2](px)?", side) for side in sides) or _TINY.search(element.get("style", "")):
            return 'is a spacer, which wants alt=""'
        around = [element, *element.iterancestors()]
        if any(one.get("hidden") is not None or _HIDDEN.search(one.get("style", "")) for one in around):
            return "is hidden"
        control = next((one for one in around if _is_control(one)), None)
        if control is None or control.get("aria-label") or control.get("aria-labelledby"):
            return ""
        text = re.sub(r"\{%.*?%\}", "", self._restored("".join(control.itertext()).replace(own_text, "")))
        target = evaluated(self._restored(control.get("href", "")), self._page)
        if text.strip() or re.search(
            rf"{PHOTO_NAME}(?:[?#].*)?$", target
        ):  # a link to a photo is named by what it shows
            return ""
        return "is all that a link or a button holds, so its alt text must say what that does"

    def _may_not_be_code(self, element: Element) -> bool:
        """kramdown and pandoc indent more than CommonMark does: HTML in HTML, definitions and lettered lists."""
        if element.get(INDENTED) is None or not (
            self._page.dialect == "pandoc" or self._page.site.generator == "jekyll"
        ):
            return False
        before = next(element.itersiblings(preceding=True), None)
        is_item = before is not None and _OTHER_ITEM.search("".join(before.itertext()))
        return bool(is_item) or any(one.tag not in _MARKDOWN_BLOCKS for one in element.iterancestors())

    def _unrendered(self, element: Element, spot: Spot) -> BareImage | None:
        """The spot came out as text."""
        if spot.syntax == "wiki":
            in_vault = self._page.site.generator == "obsidian"
            own_text = re.search(rf"!\[\[[^\]]*{MARK}{spot.offset}x[^\]]*\]\]", "".join(element.itertext()))
            obstacle = self._obstacle_around(element, own_text[0] if own_text else "")
            return BareImage(
                spot, spot.name, obstacle if in_vault else "is embedded in Obsidian's way, and is not in a vault"
            )
        if spot.syntax == "tag":
            tag = self._page.text[spot.offset : spot.offset + 2000].partition(">")[0]
            is_escaped = self._page.text[spot.offset - len(spot.name) - 2] == "\\"
            is_bare = "src" in tag and not _HAS_ALT.search(tag) and not is_escaped
        else:
            is_bare = bool(re.match(r"[^\]]*\]\(", self._page.text[spot.offset : spot.offset + 40]))
        return BareImage(spot, "", "looks like an image, but is none in standard Markdown") if is_bare else None

    def _in_code(self, start: int, element: Element) -> Iterator[BareImage]:
        code = self._code.get(start, "")
        if figure := _FIGURE.match(code):
            arguments = shortcode_arguments(code)
            if "alt" not in arguments and not arguments.get("caption"):  # Hugo takes the caption for alt text
                link = arguments.get("link")
                obstacle = ""
                if "src" not in arguments or not self._page.site.figure_takes_alt:
                    obstacle = "is shown by a figure shortcode of the site's own, which may not take alt text"
                elif link and not re.search(PHOTO_NAME, link):
                    obstacle = "is all that a link holds, so its alt text must say where that goes"
                yield BareImage(
                    Spot(start + figure.end(), "figure"), arguments.get("src", ""), obstacle, _language_of(element)
                )
            return
        inner = [
            spot
            for spot in spots_in(self._page, code)
            if spot.syntax != "tag" or not _HAS_ALT.search(code[spot.offset :].partition(">")[0])
        ]
        names_photo = _INCLUDE.match(code) and re.search(PHOTO_NAME, code) and not _HAS_ALT.search(code)
        if inner or names_photo:
            yield BareImage(
                Spot(start + 1, "tag"),
                " ".join(code.split()),
                "may show an image, and is template code, which is never changed",
            )

    def _restored(self, text: str) -> str:
        return _CODES.sub(lambda word: self._code.get(int(word[1]), ""), text)


def _is_shown(element: Element) -> bool:
    return isinstance(element.tag, str) and not any(one.tag in NOT_SHOWN for one in (element, *element.iterancestors()))


def _is_control(element: Element) -> bool:
    is_link = element.tag == "a" and element.get("href") is not None
    return is_link or element.tag in ("button", "input") or element.get("role") in ("button", "link")


def _language_of(element: Element) -> str:
    return next(
        (lang for one in (element, *element.iterancestors()) if (lang := one.get("lang", "")) and CODE not in lang), ""
    )
