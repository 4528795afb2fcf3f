"""A page's text as the HTML that its generator would make of it."""

import html
import re
from functools import cache

import markdown
from lxml import etree
from markdown_it import MarkdownIt

from threem.sites.generators import Site
from threem.sites.pages import Page

# Of those that mkdocs.yml may name, the ones that decide what is an image and what is code. No other is ever imported.
MKDOCS_EXTENSIONS = (
    *("extra", "admonition", "attr_list", "def_list", "footnotes", "md_in_html"),
    *("pymdownx.extra", "pymdownx.superfences", "pymdownx.tabbed", "pymdownx.details", "pymdownx.blocks.admonition"),
    *("pymdownx.blocks.details", "pymdownx.blocks.tab", "pymdownx.blocks.caption"),
)
MAX_NESTING = 200  # markdown-it drops the rest of a page past it, and its own limit is ten levels of a list
_ADMONITION = re.compile(r"^( *)(?:!!!|\?\?\?\+?|===) (?=\S)", re.M)  # what it holds is indented, as in a list item
_FOOTNOTE = re.compile(r"^\[\^[^\]\s]+\]:", re.M)
_MARKDOWN_INSIDE = re.compile(r"""<\w+\s[^<>]*\bmarkdown=["']?(?:1|block|span)\b[^<>]*>""")  # kramdown's
_PANDOC_BLOCK = re.compile(r"^<(?:div|figure|section|center|details)\b[^<>]*>", re.M)  # it reads Markdown inside these
_RAW_HTML = re.compile(r"^(`{3,}) *\{=html5?\} *\n(.*?)^\1", re.M | re.S)  # pandoc's
INDENTED = "data-indented"  # marks code that is so only by its indentation


def rendered(page: Page, text: str) -> etree._Element:
    """`text` is the page's own, with marks in it."""
    text = re.sub(r"\r\n?", "\n", text)
    if page.dialect == "mkdocs":
        text = markdown.markdown(text, extensions=["tables", "fenced_code", *_extensions_of(page.site)])
    elif page.dialect not in ("html", "other"):
        if page.dialect == "pandoc":
            text = _PANDOC_BLOCK.sub("\\g<0>\n\n", _RAW_HTML.sub("\n\\g<2>\n", text))
        elif page.site.generator == "jekyll":
            text = _MARKDOWN_INSIDE.sub("\\g<0>\n\n", text)
        text = _commonmark(page.dialect == "mdx").render(_FOOTNOTE.sub("-  ", _ADMONITION.sub(r"\1-   ", text)))
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
    root = etree.fromstring(
        re.sub(r"</(?:html|body)\s*>", "", text, flags=re.I).encode(), parser
    )  # or it would stop there
    return etree.Element("html") if root is None else root


@cache
def _commonmark(is_mdx: bool) -> MarkdownIt:
    """MDX has no indented code, and reads Markdown inside any element."""
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).enable("table")
    parser.add_render_rule(
        "code_block", lambda _, tokens, at, *rest: f"<pre {INDENTED}>{html.escape(tokens[at].content)}</pre>"
    )
    return parser.disable(["code", "html_block"]) if is_mdx else parser


def _extensions_of(site: Site) -> list[str]:
    entries = site.settings.get("markdown_extensions") or []
    names = [
        name for entry in entries for name in (entry if isinstance(entry, dict) else [entry]) if isinstance(name, str)
    ]
    return [name for name in names if name.removeprefix("markdown.extensions.") in MKDOCS_EXTENSIONS]
