"""`threem alt`: alt text for the images of a site that have none."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from threem import progress
from threem.asking import RequestTemplate
from threem.captioner import stream_captions
from threem.data.notes import notes_for
from threem.errors import ConfigError, DataError, PhotoError, first_few
from threem.extras import require_extra
from threem.files import StrPath, editing
from threem.outputs.documents import HTML, MARKDOWN, BareImage, Document
from threem.photos.finding import existing_paths, report_passed_over
from threem.photos.names import files_under, is_photo_name
from threem.text.styles import FACTUAL
from threem.writers.sources import find_source

log = logging.getLogger(__name__)

ALT_CHARS = 125


@dataclass(frozen=True)
class AltResult:
    diff: str  # unified, as `patch -p0` takes it
    filled: int  # images
    skipped: tuple[str, ...]  # each image or page that was left as it is, with the reason


def alt(
    paths: Iterable[StrPath] | StrPath,
    *,
    root: StrPath | None = None,
    write: bool = False,
    model: StrPath | None = None,
    endpoint: str | None = None,
    note: str | None = None,
    notes: Mapping[Any, str] | StrPath | None = None,
    note_from: Iterable[str] | str = (),
    language: str | None = None,
    encoding: str | None = None,
    max_chars: int | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> AltResult:
    """Describe the images without alt text in Markdown and HTML files or folders. Only `write` changes a file."""
    require_extra("site", "alt", "markdown_it")
    source = find_source(model, endpoint)
    if FACTUAL not in source.capabilities.styles:
        raise ConfigError("This model has no factual style for alt text. everyday has: use -m everyday.")
    site = _Site([Path(name) for name in existing_paths(paths)], root)
    pages = site.pages()
    photos = list(dict.fromkeys(photo for images in pages.values() for photo in images.values()))
    template = RequestTemplate.checked(
        source.capabilities,
        FACTUAL,
        note=note,
        notes=notes_for(notes, photos, encoding),
        note_from=note_from,
        language=language,
        max_chars=ALT_CHARS if max_chars is None else max_chars,
    )
    alts: dict[str, str] = {}
    diffs = []
    filled = 0

    def finish_pages(done: set[str]) -> None:
        """As soon as all of a page's photos are done, so that an interrupted --write keeps its work."""
        nonlocal filled
        for page in [page for page, images in pages.items() if done.issuperset(images.values())]:
            own = {image: alts[photo] for image, photo in pages.pop(page).items() if photo in alts}
            new = page.filled(own)
            if own and (not write or site.save(page, new)):
                diffs.append(page.diff(new))
                filled += len(own)

    if photos:
        writer = source.load(device, precision)
        stream = stream_captions(writer, photos, template.requests_for, writer.decoding(n=1), site.skip_photo)
        for [caption] in stream:
            if caption.finished:
                alts[str(caption.image)] = caption.text
            else:
                site.skipped.append(f"{caption.image}: no whole caption fits.")
            finish_pages(set(photos[: caption.index + 1]))
            progress.report("Describing", caption.index + 1, len(photos))
        finish_pages(set(photos))
    return AltResult("".join(diffs), filled, tuple(site.skipped))


class _Site:
    """Nothing is read outside the given folders, the given files' own folders, and the root."""

    def __init__(self, paths: list[Path], root: StrPath | None) -> None:
        if root is not None and not Path(root).is_dir():
            raise ConfigError(f"--root: {root} is not a folder.")
        self._paths = paths
        self._root = None if root is None else Path(root)
        folders = [path if path.is_dir() else path.parent for path in paths] + ([self._root] if self._root else [])
        self._allowed = [folder.resolve() for folder in folders]
        self.skipped: list[str] = []

    def pages(self) -> dict[Document, dict[BareImage, str]]:
        """Each page that has work, and the photo of each of its bare images."""
        pages = {}
        for file in self._files():
            try:
                page = Document(file)
            except (DataError, OSError) as error:
                self._skip(str(error))
                continue
            photos = {image: photo for image in page.bare_images() if (photo := self._photo(page, image))}
            if photos:
                pages[page] = photos
        return pages

    def save(self, page: Document, text: str) -> bool:
        if page.path.read_bytes() != page.content:
            self._skip(f"{page.path} was edited meanwhile.")
            return False
        try:
            with editing(page.path) as scratch:
                scratch.write_bytes(text.encode(errors="surrogateescape"))
        except PermissionError:
            self._skip(f"{page.path} is read-only.")
            return False
        return True

    def skip_photo(self, error: PhotoError) -> None:
        self._skip(str(error))

    def _skip(self, reason: str) -> None:
        log.warning("%s Skipped.", reason)
        self.skipped.append(reason)

    def _files(self) -> list[Path]:
        pages: dict[Path, Path] = {}
        others = []
        for path in self._paths:
            if not path.is_dir() and path.suffix.lower() not in MARKDOWN + HTML:
                raise DataError(f"{path} is not a Markdown or HTML file, by its extension.")
            for file in files_under(path, enters=self._enters) if path.is_dir() else [path]:
                if file.suffix.lower() not in MARKDOWN + HTML:
                    others.append(file)
                elif self._inside(file) and file.is_file():
                    pages.setdefault(file.resolve(), file)
                else:
                    self._skip(f"{file} is not a file inside the given folders.")
        report_passed_over(file for file in others if not is_photo_name(file.name))
        if not (pages or self.skipped):
            raise DataError(f"There are no Markdown or HTML files in {first_few(self._paths)}.")
        return list(pages.values())

    def _enters(self, folder: Path) -> bool:
        return folder.name != "node_modules" and self._inside(folder)

    def _inside(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(folder) for folder in self._allowed)

    def _photo(self, page: Document, image: BareImage) -> str | None:
        found = "is no image in standard Markdown" if image.url is None else self._locate(page.path.parent, image.url)
        if isinstance(found, Path):
            return os.path.realpath(found)
        line = page.text.count("\n", 0, image.offset) + 1
        self._skip(f"{page.path}:{line}: {unquote(image.url or '![](...)'):.100} {found}.")
        return None

    def _locate(self, folder: Path, url: str) -> Path | str:
        """The file, or why there is none."""
        if re.match(r"[a-z][a-z0-9+.-]*:|[/\\]{2}", url, re.IGNORECASE):
            return "is remote or inline, and is never fetched"
        name = unquote(re.split("[?#]", url)[0]).replace("\\", "/")
        if name.startswith("/"):
            if self._root is None:
                return "starts with /, so it needs --root"
            folder = self._root
        if "\0" in name:
            return "is not a file name"
        forms = [folder / unicodedata.normalize(form, name.lstrip("/")) for form in ("NFC", "NFD")]
        if not all(map(self._inside, forms)):
            return "leads outside the given folders and --root"
        return next((path for path in forms if os.path.isfile(path)), "is missing")
