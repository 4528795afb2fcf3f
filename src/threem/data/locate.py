"""From the names in a data set to the photos on disk."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

from threem.data.formats.flickrstyle import short_name
from threem.data.records import Dataset, Row
from threem.errors import DataError, first_few
from threem.photos.names import LITTER, is_photo_name

log = logging.getLogger(__name__)

DEPTH = 4  # folders below the data set that are searched for a name that is not an exact path


def locate_photos(data: Dataset, rows: Iterable[Row]) -> dict[str, Path | None]:
    """Each name's file, or None where there is none or more than one that it could mean."""
    found: dict[str, Path | None] = dict.fromkeys(row.image for row in rows if row.image)
    for folder in data.photo_folders:
        files_in = cache(partial(_files_in, folder))  # one listing is far quicker than a look-up for each name
        for image in [image for image, path in found.items() if path is None]:
            parent, slash, name = image.rpartition("/")
            names = files_in(parent + slash)
            if os.path.isfile(folder / image) if names is None else name in names:
                found[image] = folder / image
    if lost := [image for image, path in found.items() if path is None]:
        index = _index(data.photo_folders)
        for image in lost if index else ():
            found[image] = _search(index, image)
            if found[image] is None and data.format == "FlickrStyle10K":
                found[image] = _search(index, short_name(image))
        if index:
            found |= dict.fromkeys(_contested(found, lost))
    return found


def require_photos(data: Dataset, rows: list[Row]) -> tuple[dict[str, Path], list[str]]:
    """The photos that are there, and the names of those that are not. Most of them must be."""
    located = locate_photos(data, rows)
    if not located:
        raise DataError(f"{data.path} is text alone, and this needs captions with their photos.")
    missing = [image for image, path in located.items() if path is None]
    if missing:
        message = missing_message(data, missing, len(located))
        if 2 * len(missing) > len(located):
            raise DataError(message)
        log.warning("%s They are left out.", message)
    return {image: path for image, path in located.items() if path}, missing


def missing_message(data: Dataset, missing: list[str], total: int) -> str:
    return (
        f"{len(missing):,} of {total:,} photos are missing under {os.path.abspath(data.photo_folders[0])}, or could be "
        f"any of several files: {first_few(missing)}. --images names their folder."
    )


def _files_in(folder: Path, parent: str) -> set[str] | None:
    """None where the folder may be there, but cannot be listed."""
    try:
        with os.scandir(folder / parent) as entries:
            return {entry.name for entry in entries if entry.is_file()}
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return set()
    except OSError:
        return None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _index(folders: tuple[Path, ...]) -> dict[str, dict[Path, tuple[str, ...]]]:
    """The photos under the folders, by name and by stem, each with the folders that lead to it."""
    index: defaultdict[str, dict[Path, tuple[str, ...]]] = defaultdict(dict)
    for folder in folders:
        for parent, children, names in os.walk(os.path.abspath(folder), followlinks=True):
            steps = tuple(map(_fold, Path(os.path.relpath(parent, folder)).parts))
            children[:] = [c for c in children if len(steps) < DEPTH and not LITTER.fullmatch(c)]
            for name in filter(is_photo_name, names):
                for key in (name, os.path.splitext(name)[0]):
                    index[_fold(key)].setdefault(Path(parent, name), steps)
    return index


def _search(index: dict[str, dict[Path, tuple[str, ...]]], image: str) -> Path | None:
    """The one file whose path agrees with the name as far as both go. So `cats/1.jpg` is never `dogs/1.jpg`."""
    *steps, name = _steps(image)
    matches = [path for path, own in index.get(name, {}).items() if _agree(own, steps)]
    files = {(os.path.realpath(path.parent), path.name) for path in matches}  # a link to a folder is no second photo
    return min(matches) if len(files) == 1 else None


def _contested(found: dict[str, Path | None], searched: list[str]) -> list[str]:
    """Those of `searched` whose file is another photo's too: `cats/1.jpg` and `dogs/1.jpg` cannot both be `1.jpg`."""
    files = {image: os.path.abspath(path) for image, path in found.items() if path}
    claims = defaultdict(set)
    for image, file in files.items():
        claims[file].add(_steps(image)[:-1])
    return [
        image
        for image in searched
        if image in files and not all(_agree(_steps(image)[:-1], rival) for rival in claims[files[image]])
    ]


def _steps(image: str) -> tuple[str, ...]:
    return tuple(_fold(image).split("/"))


def _agree(folders: Sequence[str], others: Sequence[str]) -> bool:
    return all(mine == theirs for mine, theirs in zip(reversed(folders), reversed(others), strict=False))
