"""The code that a generator runs before it reads a page: Liquid, Hugo's shortcodes, MDX's expressions and PHP."""

import re

import regex

from threem.sites.pages import Page

_NO_BLANK_LINE = r"(?:(?!\n[ \t]*\r?\n).){0,4000}?"
_QUOTED = r"""(?:"(?:[^"\\\n]|\\.)*+"|`[^`]*+`|[^"`]){0,4000}?"""
_TEMPLATE = re.compile(
    rf"""
      (?P<inert>                                               # shown as code, or not at all
          \{{%-?\s*(?P<block>highlight|comment)\b.*?\{{%-?\s*end(?P=block)\s*-?%\}}
        | \{{\{{<\s*highlight\b.*?\{{\{{<\s*/\s*highlight\s*>\}}\}}
        | \{{\{{[<%]?-?\s*/\*.*?\*/\s*-?[>%]?\}}\}}
      )
    | \{{\{{[<%]{_QUOTED}[>%]\}}\}}
    | \{{\{{{_NO_BLANK_LINE}\}}\}}
    | \{{%{_NO_BLANK_LINE}%\}}
    | <\?(?:php|=){_NO_BLANK_LINE}\?> | <%{_NO_BLANK_LINE}%>
    """,
    re.S | re.X,
)
_JSX = regex.compile(
    r"""
      (?P<inert>\{\s*/\*.*?\*/\s*\})
    | ^(?:import|export)\s(?:(?!\n[ \t]*\r?\n).)*
    | (?<==)(?P<braces>\{(?:[^{}]++|(?&braces))*+\})            # an attribute's value
    | \{\.\.\.[^{}]*\} | \{\s*["'`][^{}]*\}
    """,
    regex.S | regex.X | regex.M,
)
_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,}).*?^[ \t]*\1", re.S | re.M)
_ARGUMENT = re.compile(r"""([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|`([^`]*)`|([^\s"`>]+))""")
_BASE = re.compile(
    r"\{\{-?\s*(?:site\.(?:baseurl|url|github\.url)|\.?Site\.BaseURL|base_url|config\.site_url)\s*-?\}\}/*"
)
_LITERAL_PATHS = [  # each has the path as its group `path`, from the top of the site
    re.compile(
        r"""\{\{-?\s*(["'])(?P<path>[^"']+)\1\s*(?:\|\s*(?:relative_url|absolute_url|relURL|absURL|url|prepend:\s*site\.\w+)\s*)+-?\}\}"""
    ),
    re.compile(r"""\{%-?\s*link\s+(?P<path>[^\s%]+)\s*-?%\}"""),
    re.compile(r"""\{\s*useBaseUrl\((["'])(?P<path>[^"']+)\1\)\s*\}"""),
]
_MODULE_PATH = re.compile(r"""\{\s*(?:require\()?(["'`])(?P<path>[^"'`$]+)\1\)?(?:\.default|\.src)?\s*\}""")


def template_spans(page: Page) -> dict[tuple[int, int], bool]:
    """Where each piece of code lies, and whether it can put anything on the page."""
    is_jsx = page.path.suffix.lower() in (".mdx", ".jsx", ".tsx", ".astro", ".svelte")
    if not is_jsx:
        return {one.span(): not one["inert"] for one in _TEMPLATE.finditer(page.text, page.body_start)}
    text = _FENCE.sub(lambda fence: " " * len(fence[0]), page.text)
    found = _JSX.finditer(text, page.body_start)
    return {one.span(): not one["inert"] for one in found if page.dialect == "mdx" or not one[0].startswith("export")}


def shortcode_arguments(code: str) -> dict[str, str]:
    return {one[1]: one[2] or one[3] or one[4] or "" for one in _ARGUMENT.finditer(code)}


def evaluated(url: str, page: Page) -> str:
    """The URL with each template that only names the site's top or a fixed path replaced by what it gives."""
    for pattern in _LITERAL_PATHS:
        url = pattern.sub(lambda found: "/" + found["path"].lstrip("/"), url)
    url = _MODULE_PATH.sub(lambda found: found["path"], url)
    if name := re.fullmatch(r"\{\s*(\w+)(?:\.src)?\s*\}", url):
        imported = re.search(rf"""^import\s+{name[1]}\s+from\s+["']([^"']+)["']""", page.text, re.M)
        url = imported[1] if imported else url
    plain = _BASE.sub("/", url)
    return url if plain == url else "/" + plain.lstrip("/")
