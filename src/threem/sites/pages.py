"""One page's text, and the same page with alt text put in and no other byte changed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from threem.errors import DataError
from threem.sites.generators import Site, parse_settings

Dialect = Literal["html", "commonmark", "mkdocs", "pandoc", "mdx", "other"]

MARKDOWN = (".md", ".markdown", ".mdown", ".mkd", ".qmd", ".rmd", ".mdx")
HTML = (".html", ".htm", ".xhtml")
# Their images are listed, and never filled.
TEMPLATES = (
    ".astro",
    ".vue",
    ".svelte",
    ".jsx",
    ".tsx",
    ".njk",
    ".liquid",
    ".php",
    ".erb",
    ".hbs",
    ".ejs",
    ".jinja",
    ".j2",
    ".twig",
)
OTHER_MARKUP = (".rst", ".adoc", ".asciidoc", ".org", ".ipynb")
SUFFIXES = MARKDOWN + HTML + TEMPLATES + OTHER_MARKUP
MAX_BYTES = 2**24
CONTEXT_LINES = 3
_FRONT_MATTER = re.compile(
    r"\ufeff?(?:(---|\+\+\+)[ \t]*(?:\r\n?|\n)(.*?)(?<=[\r\n])(?:\1|\.\.\.)[ \t]*(?=[\r\n]|\Z))?", re.S
)
_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset=["']?([\w-]+)""", re.I)


class Page:
    def __init__(self, path: Path, site: Site, encoding: str | None = None) -> None:
        self.path = path
        self.site = site
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_BYTES >> 20} MB.")
        self.content = path.read_bytes()
        if b"\0" in self.content:
            raise DataError(f"{path} is UTF-16, or not text. Save it as UTF-8.")
        declared = _CHARSET.search(self.content, 0, 4096)
        self._encoding = _lossless(self.content, ["utf-8", declared and declared[1].decode(), encoding, "cp1252"])
        self.text = self.content.decode(self._encoding)
        opening = _FRONT_MATTER.match(self.text)
        assert opening, "all of it is optional"
        self._opening = opening
        self.body_start = opening.end()

    @cached_property
    def front_matter(self) -> dict[str, Any]:
        return parse_settings(self._opening[2] or "", "toml" if self._opening[1] == "+++" else "yaml")

    @property
    def dialect(self) -> Dialect:
        suffix = self.path.suffix.lower()
        if suffix not in MARKDOWN:
            return "html" if suffix in HTML else "other"
        if suffix == ".mdx":
            return "mdx"
        if suffix in (".qmd", ".rmd") or self.site.generator == "quarto":
            return "pandoc"
        return "mkdocs" if self.site.generator == "mkdocs" else "commonmark"

    @cached_property
    def takes_any_character(self) -> bool:
        """Whether it is known to be read as UTF-8."""
        return self._encoding == "utf-8" and (self.dialect != "html" or not self.text.isascii())

    def filled(self, insertions: Mapping[int, str]) -> bytes:
        return spliced(self.text, {(offset, offset): text for offset, text in insertions.items()}).encode(
            self._encoding, "xmlcharrefreplace"
        )

    def diff(self, new: bytes) -> str:
        """Unified. No insertion adds a line, so lines are compared in pairs. difflib takes quadratic time."""
        old_lines, new_lines = (
            re.findall(r"[^\n]*\n|[^\n]+", one.decode(errors="surrogateescape")) for one in (self.content, new)
        )
        hunks: list[list[int]] = []
        for at in (at for at, (old, now) in enumerate(zip(old_lines, new_lines, strict=True)) if old != now):
            if not hunks or at - CONTEXT_LINES > hunks[-1][1]:
                hunks.append([max(0, at - CONTEXT_LINES), 0])
            hunks[-1][1] = min(len(old_lines), at + CONTEXT_LINES + 1)
        lines = [f"--- {self.path.as_posix()}\n", f"+++ {self.path.as_posix()}\n"]
        for start, end in hunks:
            lines.append(f"@@ -{start + 1},{end - start} +{start + 1},{end - start} @@\n")
            for old, now in zip(old_lines[start:end], new_lines[start:end], strict=True):
                lines += [f" {old}"] if old == now else [f"-{old}", f"+{now}"]
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def spliced(text: str, replacements: Mapping[tuple[int, int], str]) -> str:
    """Each span, from its start to its end, replaced. They must not overlap."""
    parts = []
    done = 0
    for (start, end), new in sorted(replacements.items()):
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])


def _lossless(content: bytes, encodings: list[str | None]) -> str:
    """The first that gives the same bytes back."""
    for encoding in filter(None, encodings):
        with suppress(UnicodeError, LookupError):
            if content.decode(encoding).encode(encoding) == content:
                return encoding
    return "latin-1"
