"""Which generator builds a page, and what its settings say about paths, language and captions."""

import json
import re
import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import yaml

Generator = Literal["mkdocs", "quarto", "hugo", "jekyll", "obsidian", "node", "unknown"]

_HUGO = [
    f"{folder}{name}.{kind}"
    for name in ("hugo", "config")
    for folder in ("", "config/_default/")
    for kind in ("toml", "yaml", "yml", "json")
]
MARKERS: dict[Generator, list[str]] = {  # of a site's folder. The first that is there counts
    "mkdocs": ["mkdocs.yml", "mkdocs.yaml"],
    "quarto": ["_quarto.yml", "_quarto.yaml"],
    "jekyll": ["_config.yml", "_config.yaml", "_config.toml"],
    "hugo": _HUGO,
    "obsidian": [".obsidian"],
    "node": [f"{name}.config.{kind}" for name in ("docusaurus", "astro", "next") for kind in ("js", "mjs", "ts")],
}
ALWAYS_BUILT = ("_site", "_book", "_build", "node_modules")
MAX_SETTINGS_BYTES = 2**20
_CAPTIONING_PLUGINS = re.compile(
    r"img2fig|markdown_captions|figureAltCaption|image_captions|jekyll-figure-alt|'auto_caption': 'true'"
)


@dataclass(frozen=True)
class Site:
    generator: Generator
    folder: Path
    settings: dict[str, Any] = field(default_factory=dict)  # with their keys in lower case

    def setting(self, key: str, default: str = "") -> str:
        """`key` may have dots, as in `theme.language`."""
        value: Any = self.settings
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return default if value is None or isinstance(value, dict | list) else str(value)

    @property
    def pages(self) -> Path:
        """The folder whose tree gives the pages their URLs."""
        names = {"mkdocs": self.setting("docs_dir", "docs"), "hugo": self.setting("contentdir", "content")}
        return self.folder / names.get(self.generator, self.setting("source") if self.generator == "jekyll" else "")

    @property
    def roots(self) -> list[Path]:
        """The folders whose files are served from /."""
        if self.generator == "hugo":
            return [self.folder / self.setting("staticdir", "static"), self.pages, self.folder / "assets"]
        if self.generator == "node":
            return [self.folder / "static", self.folder / "public"]
        return [] if self.generator == "unknown" else [self.pages]

    @property
    def base_path(self) -> str:
        """Such as /blog, where the site is not served from the top of its host."""
        try:
            return urlsplit(self.setting("baseurl") or self.setting("site_url")).path.rstrip("/")
        except ValueError:
            return ""

    @property
    def language(self) -> str:
        keys = ("defaultcontentlanguage", "languagecode", "lang", "locale", "theme.language", "theme.locale")
        return next(filter(None, map(self.setting, keys)), "")

    def language_at(self, page: Path) -> str:
        """On a site in several languages, the one that a page's name gives, as in post.de.md, or else its folder."""
        hugos = self.settings.get("languages")
        of_hugo = hugos if isinstance(hugos, dict) else {}
        of_mkdocs = re.findall(r"'locale': '([\w-]+)'", repr(self.settings.get("plugins")))
        for tag in [*of_hugo, *of_mkdocs]:
            folder = self.setting(f"languages.{tag}.contentDir")
            if f".{tag}." in page.name or (folder and page.resolve().is_relative_to(self.folder / folder)):
                return str(tag)
        return ""

    def is_built(self, folder: Path) -> bool:
        """Whether this folder holds what the generator made or fetched, which the next build would replace."""
        names = {
            "mkdocs": [self.setting("site_dir", "site")],
            "hugo": [self.setting("publishdir", "public"), "resources", "themes", "_vendor"],
            "jekyll": [self.setting("destination", "_site"), "vendor"],
            "quarto": [self.setting("project.output-dir", "_site"), "_freeze", "_extensions"],
            "node": ["build", "dist", "out"],
        }
        built = [(self.folder / name).resolve() for name in names.get(self.generator, ())]
        return folder.name in ALWAYS_BUILT or folder.resolve() in built

    @cached_property
    def shows_alt_text(self) -> bool:
        """Whether a plugin or a render hook prints the text in a Markdown image's brackets as its caption."""
        shown = re.compile(r"<figcaption\b(?:(?!</figcaption).)*\.(Plain)?Text\b", re.S)
        hooks = self._templates("render-image.html")
        return any(map(shown.search, hooks)) or bool(_CAPTIONING_PLUGINS.search(repr(self.settings)))

    @cached_property
    def figure_takes_alt(self) -> bool:
        """Hugo's own `figure` does. A site's or a theme's own may not."""
        return all(
            re.search(r"""["'`.]alt\b""", template) for template in self._templates("*shortcodes/figure.html")[:1]
        )

    def _templates(self, pattern: str) -> list[str]:
        folders = [self.folder, self.folder / "themes" / self.setting("theme")] if self.generator == "hugo" else []
        files = [file for folder in folders for file in sorted((folder / "layouts").rglob(pattern)) if file.is_file()]
        return [file.read_text(encoding="utf-8", errors="replace") for file in files]


class Sites:
    """It looks at each folder once."""

    def __init__(self) -> None:
        self._known: dict[Path, Site | None] = {}

    def of(self, folder: Path) -> Site:
        """The site whose settings lie in this folder, or in the nearest above it."""
        folder = folder.resolve()
        for candidate in (folder, *folder.parents):
            if candidate not in self._known:
                self._known[candidate] = _site_at(candidate)
            if site := self._known[candidate]:
                return site
            if (candidate / ".git").exists():
                break
        return Site("unknown", folder)


def parse_settings(text: str, kind: str) -> dict[str, Any]:
    """What cannot be parsed has no settings. YAML's values stay text, and its tags are not run."""
    try:
        parsed = (
            tomllib.loads(text)
            if kind == "toml"
            else json.loads(text)
            if kind == "json"
            else yaml.load(text, yaml.BaseLoader)
        )
    except (ValueError, yaml.YAMLError, RecursionError):
        return {}
    return {str(key).lower(): value for key, value in parsed.items()} if isinstance(parsed, dict) else {}


def _site_at(folder: Path) -> Site | None:
    for generator, names in MARKERS.items():
        for path in (folder / name for name in names):
            try:
                if not path.exists():
                    continue
                readable = path.is_file() and generator != "node" and path.stat().st_size <= MAX_SETTINGS_BYTES
                text = path.read_text(encoding="utf-8-sig", errors="replace") if readable else ""
            except OSError:
                continue
            site = Site(generator, folder, parse_settings(text, path.suffix[1:]))
            if generator != "hugo" or path.stem == "hugo" or site.pages.is_dir():  # much else has a config.toml
                return site
    return None
