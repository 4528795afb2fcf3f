"""Captions as text files beside their photos."""

import logging
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from threem.errors import InputError, first_few
from threem.files import check_writable, write_file
from threem.outputs.formats import Records
from threem.photos.names import is_photo_name
from threem.photos.raw import is_raw_name

log = logging.getLogger(__name__)


class Sidecars:
    """`beach.txt` for one style, and `beach.STYLE.txt` for several. One that exists is kept."""

    def __init__(self, styles: list[str], overwrite: bool) -> None:
        self._styles = styles
        self._overwrite = overwrite
        self._stems: Counter[Path] = Counter()
        self._photos: list[str] = []
        self._lacking: set[tuple[str, str]] = set()
        tags = Counter(file_name_part(style).casefold() for style in styles)
        if alike := [style for style in styles if tags[file_name_part(style).casefold()] > 1]:
            raise InputError(f"The sidecars of {first_few(alike)} would have the same name. Ask for one at a time.")

    def pending(self, photos: list[str]) -> list[str]:
        self._photos = photos
        self._stems = Counter(
            path.with_suffix("")
            for folder in {Path(photo).parent for photo in photos}
            for path in folder.iterdir()
            if is_photo_name(path.name)
        )
        self._lacking = {
            (one, style) for one in photos for style in self._styles if self._is_free(self._path(one, style))
        }
        todo = dict.fromkeys(one for one in photos if any(self.lacks(one, style) for style in self._styles))
        if kept := [photo for photo in photos if photo not in todo]:
            log.warning(
                "%d photos keep the sidecars they have; --overwrite replaces them: %s.", len(kept), first_few(kept)
            )
        for photo in {Path(photo).parent: photo for photo in todo}.values():
            check_writable(self._path(photo, self._styles[0]), overwrite=True)
        return list(todo)

    def lacks(self, photo: str, style: str) -> bool:
        return (photo, style) in self._lacking

    def kept_captions(self) -> list[str]:
        captions = []
        for path in (self._path(photo, style) for photo in self._photos for style in self._styles):
            if not self._is_free(path):
                with suppress(OSError):  # it is the user's, and is kept whether or not it can be read
                    captions += path.read_text(encoding="utf-8", errors="replace").splitlines()
        return captions

    def write(self, records: Records) -> None:
        for style in dict.fromkeys(record["style"] for record in records):
            if self._is_free(path := self._path(records[0]["image"], style)):
                write_file(path, "".join(f"{record['caption']}\n" for record in records if record["style"] == style))

    def close(self, empty: bool) -> None:
        pass

    def _is_free(self, path: Path) -> bool:
        return self._overwrite or not (path.exists() or path.is_symlink())

    def _path(self, photo: str, style: str) -> Path:
        """`a.jpg` and `a.png` would share a sidecar, so each keeps its extension: `a.jpg.txt`."""
        stem = Path(photo).with_suffix("")
        name = Path(photo).name if self._stems[stem] + is_raw_name(photo) > 1 else stem.name
        tag = f".{file_name_part(style)}" if len(self._styles) > 1 else ""
        return stem.with_name(f"{name}{tag}.txt")


def file_name_part(style: str) -> str:
    return re.sub(r'[\x00-\x1f/\\:*?"<>|.]', "_", style)
