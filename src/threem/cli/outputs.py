"""Where `threem caption` puts its results: stdout, a file, or beside each photo. Each is written as it is made."""

import json
import logging
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from threem.cli.formats import Format, Records
from threem.errors import InputError, first_few
from threem.files import append_to, check_writable, write_file
from threem.vision.photos import is_photo_name

log = logging.getLogger(__name__)


class Output(Protocol):
    def pending(self, photos: list[str]) -> list[str]:
        """The photos that still need captions."""

    def write(self, records: Records) -> None: ...

    def close(self, empty: bool) -> None:
        """Called only when the run is complete. It is `empty` if it was given no photo."""


class Stream:
    def __init__(self, form: Format) -> None:
        self._form, self._begun = form, False

    def pending(self, photos: list[str]) -> list[str]:
        return photos

    def write(self, records: Records) -> None:
        self._emit(self._next(records))

    def close(self, empty: bool) -> None:
        if self._begun or empty:
            self._emit(self._form.opening * empty + self._form.closing)

    def _next(self, records: Records) -> str:
        lead, self._begun = self._form.between if self._begun else self._form.opening, True
        return lead + self._form.photo(records)

    def _emit(self, text: str) -> None:
        with tqdm.external_write_mode():
            sys.stdout.write(text)
            sys.stdout.flush()


class File(Stream):
    """While the run lasts, a journal lies beside the file. It marks the file as ours and unfinished."""

    def __init__(self, form: Format, path: Path, settings: str, overwrite: bool) -> None:
        super().__init__(form)
        self._path, self._journal = path, path.with_name(f"{path.name}.unfinished")
        self._settings, self._kept = json.dumps(settings), list[str]()
        *lines, self._cut_line = (self._journal.read_text(errors="replace") if self._journal.is_file() else "").split(
            "\n"
        )
        self._overwrite = overwrite
        if lines[:1] == [self._settings]:
            self._kept = lines[1:]
        elif lines:
            self._start_again(f"{path} is from an unfinished run with other settings.")
        check_writable(path, self._holds_only_ours() or overwrite)

    def _start_again(self, reason: str) -> None:
        """Only if it must: a command with --overwrite, given again, should go on too."""
        if not self._overwrite:
            raise InputError(f"{reason} Pass --overwrite to start again.")
        self._kept = []

    def pending(self, photos: list[str]) -> list[str]:
        stamps = {photo: _stamp(photo) for photo in photos}
        folders = {Path(photo).parent for photo in photos}
        absent = [Path(image) for line in self._kept if (image := _entry(line)[1][0]["image"]) not in stamps]
        if foreign := [str(path) for path in absent if not _was_deleted(path, folders)]:
            self._start_again(f"{self._path} is from an unfinished run over other photos ({first_few(foreign, 2)}).")
        self._kept = [line for line in self._kept if stamps.get(_entry(line)[1][0]["image"]) == _entry(line)[0]]
        done = {_entry(line)[1][0]["image"] for line in self._kept}
        if done:
            log.info("Resuming: %d of %d photos have their captions already.", len(done), len(photos))
            self._begin()
        return [photo for photo in photos if photo not in done]

    def write(self, records: Records) -> None:
        if not self._begun:
            self._begin()
        append_to(self._journal, json.dumps([_stamp(records[0]["image"]), records]) + "\n")
        super().write(records)

    def close(self, empty: bool) -> None:
        if empty:
            write_file(self._path, "")
        super().close(empty)
        self._journal.unlink(missing_ok=True)

    def _begin(self) -> None:
        if not self._journal.exists():  # or a full disk could leave a file that nothing marks as ours
            write_file(self._journal, f"{self._settings}\n")
        write_file(self._path, "".join(self._next(_entry(line)[1]) for line in self._kept))
        write_file(self._journal, "".join(f"{line}\n" for line in [self._settings, *self._kept]))

    def _emit(self, text: str) -> None:
        append_to(self._path, text)

    def _holds_only_ours(self) -> bool:
        """Whether the file holds no more than the journal can write again. If someone edited it, it is theirs."""
        try:
            photos = [self._form.photo(_entry(line)[1]) for line in self._kept]
        except (ValueError, LookupError, TypeError):
            self._start_again(f"{self._journal} is damaged.")
            return False
        if not self._path.is_file():
            return False
        ours = (self._form.opening + self._form.between.join(photos)).encode(errors="surrogateescape")
        content = self._path.read_bytes()
        if self._cut_line and content.startswith(ours):  # the file may hold the photo that the journal lost
            return True
        return self._journal.is_file() and (ours + self._form.closing.encode()).startswith(content)


class Sidecars:
    """`beach.txt` for one style, and `beach.STYLE.txt` for several. One that exists is kept."""

    def __init__(self, styles: list[str], overwrite: bool) -> None:
        self._styles, self._overwrite = styles, overwrite
        self._stems: Counter[Path] = Counter()
        tags = Counter(_tag(style).casefold() for style in styles)
        if alike := [style for style in styles if tags[_tag(style).casefold()] > 1]:
            raise InputError(f"The sidecars of {first_few(alike)} would have the same name. Ask for one at a time.")

    def pending(self, photos: list[str]) -> list[str]:
        self._stems = Counter(
            path.with_suffix("")
            for folder in {Path(photo).parent for photo in photos}
            for path in folder.iterdir()
            if is_photo_name(path.name)
        )
        todo = dict.fromkeys(one for one in photos if any(self._is_free(self._path(one, s)) for s in self._styles))
        if kept := [photo for photo in photos if photo not in todo]:
            log.warning(
                "%d photos keep the sidecars they have; --overwrite replaces them: %s.", len(kept), first_few(kept)
            )
        for photo in {Path(photo).parent: photo for photo in todo}.values():
            check_writable(self._path(photo, self._styles[0]), overwrite=True)
        return list(todo)

    def write(self, records: Records) -> None:
        for style in self._styles:
            if self._is_free(path := self._path(records[0]["image"], style)):
                write_file(path, "".join(f"{record['caption']}\n" for record in records if record["style"] == style))

    def close(self, empty: bool) -> None:
        pass

    def _is_free(self, path: Path) -> bool:
        return self._overwrite or not (path.exists() or path.is_symlink())

    def _path(self, photo: str, style: str) -> Path:
        """`a.jpg` and `a.png` would share a sidecar, so each keeps its extension: `a.jpg.txt`."""
        stem = Path(photo).with_suffix("")
        name = Path(photo).name if self._stems[stem] > 1 else stem.name
        tag = f".{_tag(style)}" if len(self._styles) > 1 else ""
        return stem.with_name(f"{name}{tag}.txt")


def _was_deleted(photo: Path, folders: set[Path]) -> bool:
    """Whether it is gone from a folder that this run reads, or from one just below or beside those."""
    near = folders | {folder.parent for folder in folders if folder.parent.name}
    return not photo.exists() and not near.isdisjoint(photo.parents[:2])


def _tag(style: str) -> str:
    return re.sub(r'[\x00-\x1f/\\:*?"<>|.]', "_", style)


def _entry(line: str) -> tuple[list[int], Records]:
    stamp, records = json.loads(line)
    return stamp, records


def _stamp(photo: str) -> list[int]:
    try:
        status = Path(photo).stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]
