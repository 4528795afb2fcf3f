"""The notes that captions work in: one for every photo, and each photo's own."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from threem.data.formats.table import read_delimited, read_json, read_workbook
from threem.data.records import DataOptions
from threem.data.source import Source
from threem.errors import ConfigError, DataError, first_few
from threem.files import StrPath
from threem.request import checked_note

log = logging.getLogger(__name__)

Parts = tuple[str, ...]  # of a path, in one letter case


class Notes:
    """A key of `by_photo` is a photo's path, the end of its path, or its name, with or without the extension."""

    def __init__(self, for_all: str | None = None, by_photo: Mapping[Any, str] | None = None) -> None:
        if not isinstance(by_photo, Mapping | None):
            raise ConfigError("notes maps a photo's path or name to its note. One note for all photos is note.")
        self._for_all = checked_note("" if for_all is None else for_all)
        self._by_photo: dict[Parts, str] = {}
        for key, note in (by_photo or {}).items():
            if not isinstance(key, str | os.PathLike):
                raise ConfigError(f"A key of notes is a photo's path or name, not {type(key).__name__}.")
            name = os.fspath(key)
            own = checked_note(note, name)
            joined = checked_note(", ".join(filter(None, [own, self._for_all])), name)
            if self._by_photo.setdefault(_parts(name), joined) != joined:
                raise ConfigError(f"{name} has two different notes.")

    def __bool__(self) -> bool:
        return bool(self._for_all) or any(self._by_photo.values())

    def of(self, photo: str | None) -> str:
        names = _names_of(photo) if photo and self._by_photo else []
        return next((self._by_photo[name] for name in names if name in self._by_photo), self._for_all)


def notes_for(
    notes: Mapping[Any, str] | StrPath | None, photos: Sequence[str], encoding: str | None
) -> Mapping[Any, str] | None:
    """A table's path is read, and anything else is taken as it is."""
    return read_notes(Path(notes), photos, encoding) if isinstance(notes, str | os.PathLike) else notes


def read_notes(path: Path, photos: Sequence[str], encoding: str | None = None) -> dict[str, str]:
    """The note of each photo that the table names. Its row's path may start from the table's folder."""
    by_name = defaultdict(list)
    for photo in photos:
        for name in _names_of(photo):
            by_name[name].append(photo)
    notes: dict[str, str] = {}
    unmatched = []
    for image, note in _rows(path, encoding):
        found = by_name.get(_parts(os.path.abspath(path.parent / image.replace("\\", "/")))) or by_name.get(
            _parts(image)
        )
        found = list(dict.fromkeys(found or ()))
        found = [photo for photo in found if Path(photo).name == Path(image).name] or found
        if len({os.path.abspath(photo) for photo in found}) > 1:
            raise DataError(f"{path}: {image} could be {' or '.join(found[:3])}. Give its folder or extension too.")
        if not found:
            unmatched.append(image)
        for photo in found:
            if notes.setdefault(photo, note) != note:
                raise DataError(f"{path}: {image} has two different notes. Join them in one row.")
    if not (notes or unmatched):
        log.warning("%s holds no notes.", path)
    if unmatched:
        log.warning("%s has notes for photos that are not among those given: %s.", path, first_few(unmatched))
    return notes


def _rows(path: Path, encoding: str | None) -> list[tuple[str, str]]:
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    source = Source(path, DataOptions(encoding=encoding), text_role="note")
    table = read_workbook(source) or read_json(source) or read_delimited(source)
    if table is None or not all(row.image for row in table.rows):
        raise source.error("a table of notes needs a header with the columns image and note.")
    for remark in source.notes:
        log.warning("%s", remark)
    return [(row.image, checked_note(row.caption, row.image)) for row in table.rows if row.caption.strip()]


def _parts(path: str) -> Parts:
    return PurePosixPath(unicodedata.normalize("NFC", path.strip()).casefold().replace("\\", "/")).parts


def _names_of(photo: str) -> list[Parts]:
    """Every way to name the photo, the most exact first."""
    whole = _parts(os.path.abspath(photo))
    bare = (*whole[:-1], os.path.splitext(whole[-1])[0])
    return [_parts(photo), *(parts[first:] for first in range(len(whole)) for parts in (whole, bare))]
