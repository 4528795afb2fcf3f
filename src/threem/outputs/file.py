"""Captions in one file, which an interrupted run can go on with."""

import json
import logging
from functools import partial
from pathlib import Path

from threem.errors import InputError, first_few
from threem.files import append_to, check_writable, write_file
from threem.outputs.base import Stream
from threem.outputs.formats import Format, Records

log = logging.getLogger(__name__)


class File(Stream):
    """While the run lasts, a journal lies beside the file. It marks the file as ours and unfinished."""

    def __init__(self, form: Format, path: Path, settings: str, overwrite: bool) -> None:
        super().__init__(form, partial(append_to, path))
        self._path = path
        self._journal = journal_of(path)
        self._settings = json.dumps(settings)
        self._kept = list[str]()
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

    def kept_captions(self) -> list[str]:
        return [record["caption"] for line in self._kept for record in _entry(line)[1]]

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

    def _holds_only_ours(self) -> bool:
        """Whether the file holds no more than the journal can write again. If someone edited it, it is theirs."""
        try:
            photos = [self._form.render_photo(_entry(line)[1]) for line in self._kept]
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


def journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.unfinished")


def _was_deleted(photo: Path, folders: set[Path]) -> bool:
    """Whether it is gone from a folder that this run reads, or from one just below or beside those."""
    near = folders | {folder.parent for folder in folders if folder.parent.name}
    return not photo.exists() and not near.isdisjoint(photo.parents[:2])


def _entry(line: str) -> tuple[list[int], Records]:
    stamp, records = json.loads(line)
    return stamp, records


def _stamp(photo: str) -> list[int]:
    try:
        status = Path(photo).stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]
