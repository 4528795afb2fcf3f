"""From an image's URL to the file that the built site shows there."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from threem.errors import DataError
from threem.photos.names import files_under
from threem.sites.images import BareImage
from threem.sites.pages import Page

INDEXES = ("index", "_index", "readme")  # a page of such a name is served as its folder


class Locator:
    """Nothing is read outside the `allowed` folders. `root` is where a path that starts with / begins."""

    def __init__(self, allowed: list[Path], root: Path | None) -> None:
        self._allowed = [folder.resolve() for folder in allowed]
        self._root = root
        self._vaults: dict[Path, dict[str, list[Path]]] = {}

    def allows(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(folder) for folder in self._allowed)

    def file_of(self, page: Page, image: BareImage) -> Path:
        """A `DataError` says why there is none."""
        if re.match(r"[a-z][a-z0-9+.-]*:|[/\\]{2}", image.url, re.IGNORECASE):
            raise DataError("is remote or inline, and is never fetched")
        if re.search(r"\{|<[?%]", image.url):
            raise DataError("has a path that a template makes")
        name = image.url if image.spot.syntax == "wiki" else unquote(re.split("[?#]", image.url)[0]).replace("\\", "/")
        if not name or "\0" in name:
            raise DataError("names no file")
        places = self._from_top(page, name) if name.startswith("/") else self._relative(page, image, name)
        forms = [
            Path(unicodedata.normalize(form, os.path.normpath(place))) for place in places for form in ("NFC", "NFD")
        ]
        for path in [*places, *forms]:
            if os.path.isfile(path) and not self.allows(path):
                break
            if os.path.isfile(path):
                return Path(os.path.realpath(path))
        else:
            if any(map(self.allows, places)):
                raise DataError("is missing")
        raise DataError("leads outside the given folders and --root")

    def _from_top(self, page: Page, name: str) -> list[Path]:
        roots = [*([self._root] if self._root else []), *page.site.roots]
        if not roots:
            raise DataError("starts with /, so it needs --root")
        base = page.site.base_path
        names = [name.removeprefix(base), name] if base and name.startswith(f"{base}/") else [name]
        return [root / one.lstrip("/") for one in names for root in roots]

    def _relative(self, page: Page, image: BareImage, name: str) -> list[Path]:
        """The built site's place comes first, and then the one that an editor's preview shows."""
        site, beside = page.site, page.path.parent / name
        if site.generator == "obsidian":
            return self._in_vault(site.folder, beside, name)
        if name.startswith("@site/"):
            return [site.folder / name.removeprefix("@site/")]
        if (served := _served_folder(page, image)) is None:
            return [beside]
        url = posixpath.normpath(posixpath.join("/", served, name))
        return [
            *self._from_top(page, url),
            beside,
            *([site.folder / "assets" / name] if site.generator == "hugo" else []),
        ]

    def _in_vault(self, vault: Path, beside: Path, name: str) -> list[Path]:
        """Obsidian finds a file by the end of its path, wherever it lies."""
        if exact := [path for path in (vault / name, beside) if os.path.isfile(path)]:
            if len({os.path.realpath(path) for path in exact}) == 1:
                return exact
            raise DataError("could be any of several files of that name")
        if vault not in self._vaults:
            self._vaults[vault] = defaultdict(list)
            for file in files_under(vault):
                self._vaults[vault][_folded(file.name)].append(file)
        named = self._vaults[vault].get(_folded(posixpath.basename(name)), [])
        found = [file for file in named if _folded(file.as_posix()).endswith(_folded(f"/{name}"))]
        if len(found) > 1:
            raise DataError("could be any of several files of that name")
        return found or [beside]


def _served_folder(page: Page, image: BareImage) -> str | None:
    """The folder of the page's URL, where a browser starts a relative path. None if the generator goes by the file."""
    site = page.site
    own_url = page.front_matter.get({"jekyll": "permalink", "hugo": "url"}.get(site.generator, ""))
    path = page.path.resolve()
    is_index = path.name.lower().partition(".")[0] in INDEXES
    if site.generator == "hugo" and is_index:  # a bundle's files go wherever its page goes
        return None
    if isinstance(own_url, str):
        return (
            own_url
            if site.generator == "hugo" and "." not in posixpath.basename(own_url)
            else posixpath.dirname(own_url)
        )
    if is_index or not path.is_relative_to(site.pages.resolve()):
        return None
    as_folder = {
        "mkdocs": page.dialect == "mkdocs"
        and image.spot.syntax == "tag"
        and site.setting("use_directory_urls").lower() != "false",
        "hugo": site.setting("uglyurls").lower() != "true",
        "jekyll": site.setting("permalink") == "pretty" or site.setting("permalink").endswith("/"),
    }
    if not as_folder.get(site.generator):
        return None
    slug = page.front_matter.get("slug") if site.generator == "hugo" else None
    folder = path.relative_to(site.pages.resolve()).parent.as_posix()
    return posixpath.join(folder, slug if isinstance(slug, str) else path.stem)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
