"""All that `alt` can find out about a site before any model runs."""

import logging
import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from PIL import Image

from threem.errors import ConfigError, DataError, first_few
from threem.photos.finding import report_passed_over
from threem.photos.loading import FORMATS
from threem.photos.names import files_under, is_photo_name
from threem.sites.generators import Sites
from threem.sites.images import BareImage, PageReader
from threem.sites.language import ENGLISH, language_name, language_of
from threem.sites.locating import Locator
from threem.sites.pages import SUFFIXES, Page

log = logging.getLogger(__name__)

SPACER_SIDE = 2  # pixels
_STAND_IN = re.compile(
    r"(spacer|blank|pixel|transparent|clear|placeholder|lazy|loading|loader|spinner|1x1)([-_.]?(image|img|\d+))?"
)
_TO_BE_READ = re.compile(
    r"(?<![a-z])(screen[ _-]?(shot|cap)|bildschirmfoto|(flow)?chart|graph|diagram|infographic|logo|icon|qr)s?(?![a-z])"
)


@dataclass(frozen=True)
class Subject:
    """What one caption is written for."""

    photo: str
    language: str  # empty: the model's own, which is English


@dataclass
class PageWork:
    page: Page
    images: dict[BareImage, Subject] = field(default_factory=dict)

    def where(self, image: BareImage) -> str:
        line = bisect_left(self._line_ends, image.spot.offset) + 1
        return f"{self.page.path}:{line}: {unquote(image.url) or 'This':.100}"

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer(r"\r\n?|\n", self.page.text)]


class Survey:
    """`language` is the user's, for every page. Without it, a page gets its own if the model is `multilingual`."""

    def __init__(
        self, paths: list[Path], root: Path | None, encoding: str | None, language: str | None, multilingual: bool
    ) -> None:
        if root is not None and not root.is_dir():
            raise ConfigError(f"--root: {root} is not a folder.")
        folders = [path if path.is_dir() else path.parent for path in paths]
        self._locator = Locator([*folders, *([root] if root else [])], root)
        self._sites = Sites()
        self._paths = paths
        self._encoding = encoding
        self._language = language
        self._multilingual = multilingual
        self._obstacles: dict[Path, str] = {}
        self.skipped: list[str] = []

    def skip(self, reason: str) -> None:
        log.warning("%s Skipped.", reason)
        self.skipped.append(reason)

    def pages(self) -> list[PageWork]:
        """Those with images to fill. Every other image without alt text is named as skipped."""
        found = []
        for file in self._files():
            try:
                found.append(self._work_on(Page(file, self._sites.of(file.parent), self._encoding)))
            except (DataError, OSError) as error:
                self.skip(str(error))
            except RecursionError:
                self.skip(f"{file} is nested too deeply to be read.")
        return [work for work in found if work.images]

    def _work_on(self, page: Page) -> PageWork:
        work, reader = PageWork(page), PageReader(page)
        images = reader.bare_images()
        language = self._language or (language_of(page, reader.prose()) if images else "")
        for image in images:
            try:
                work.images[image] = self._subject(
                    page, image, self._language or language_name(image.language) or language
                )
            except DataError as error:
                self.skip(f"{work.where(image)} {error}.")
        return work

    def _subject(self, page: Page, image: BareImage, language: str) -> Subject:
        if image.obstacle:
            raise DataError(image.obstacle)
        file = self._locator.file_of(page, image)
        if file not in self._obstacles:
            self._obstacles[file] = _obstacle_in(file)
        if self._obstacles[file]:
            raise DataError(self._obstacles[file])
        if language == ENGLISH and not self._language:
            return Subject(str(file), "")
        if not self._multilingual:
            raise DataError(f"is on a page in {language}, which only a larger model can write")
        return Subject(str(file), language)

    def _files(self) -> list[Path]:
        pages: dict[Path, Path] = {}
        others = []
        for path in self._paths:
            if not path.is_dir() and path.suffix.lower() not in SUFFIXES:
                raise DataError(f"{path} is not a Markdown or HTML file, by its extension.")
            for file in files_under(path, enters=self._enters) if path.is_dir() else [path]:
                if file.suffix.lower() not in SUFFIXES:
                    others.append(file)
                elif self._locator.allows(file) and file.is_file():
                    pages.setdefault(file.resolve(), file)
                else:
                    self.skip(f"{file} is not a file inside the given folders.")
        report_passed_over(file for file in others if not is_photo_name(file.name))
        if not (pages or self.skipped):
            raise DataError(f"There are no Markdown or HTML files in {first_few(self._paths)}.")
        return list(pages.values())

    def _enters(self, folder: Path) -> bool:
        if self._sites.of(folder.parent).is_built(folder):
            log.info("Passed over %s, which is built or fetched.", folder)
            return False
        if not self._locator.allows(folder):
            self.skip(f"{folder} is a link to a folder outside the given ones.")
            return False
        return True


def _obstacle_in(file: Path) -> str:
    """What its name and its size tell. A file that cannot be read is left for the model's loader to explain."""
    name = file.stem.casefold()
    if _STAND_IN.fullmatch(name):
        return "is a placeholder or a spacer, by its name"
    if _TO_BE_READ.search(name):
        return "is a chart, a screenshot or a logo, by its name, and needs your own words"
    try:
        with Image.open(file, formats=FORMATS) as image:
            return 'is a spacer, which wants alt=""' if min(image.size) <= SPACER_SIDE else ""
    except Exception:  # a damaged file gets nearly any error out of one decoder or another
        return ""
