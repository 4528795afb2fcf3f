"""The photos among the files and folders that a user names."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from threem.errors import PhotoError, first_few
from threem.files import StrPath
from threem.photos.names import files_under, is_photo_name
from threem.photos.raw import is_raw_name

log = logging.getLogger(__name__)

BESIDE_RAW = (".jpg", ".jpeg", ".heic", ".heif")  # what a camera saves of the same shot


def find_photos(paths: Iterable[StrPath] | StrPath, enters: Callable[[Path], bool] = bool) -> dict[str, list[str]]:
    """Each photo to caption, with the RAW files of the same shot. It logs what it passed over."""
    names = existing_paths(paths)
    photos = photos_among(names, enters)
    if not photos:
        raise PhotoError(f"There are no photos in {first_few(names)}.")
    return photos


def photos_among(names: Iterable[str], enters: Callable[[Path], bool] = bool) -> dict[str, list[str]]:
    """`find_photos`, where none is no error."""
    reads_raw = find_spec("rawpy") is not None
    files = []
    passed_over = []
    for name in names:
        if not os.path.isdir(name):
            files.append(name)
            continue
        for path in files_under(Path(name), enters):
            if is_photo_name(path.name) or (reads_raw and is_raw_name(path)):
                files.append(str(path))
            elif path.suffix.lower() != ".xmp":
                passed_over.append(path)
    report_passed_over(passed_over)
    if any(map(is_raw_name, passed_over)):
        log.warning('RAW files need the extra "library": run pip install ".[library]" in threem\'s folder.')
    return _by_shot(list(dict.fromkeys(files)))


def existing_paths(paths: Iterable[StrPath] | StrPath) -> list[str]:
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if missing := [name for name in names if not os.path.exists(name)]:
        raise PhotoError(f"No such file or folder: {first_few(missing)}.")
    return names


def report_passed_over(files: Iterable[Path]) -> None:
    kinds = Counter(file.suffix.lower() or "with no extension" for file in files)
    if kinds:
        listed = first_few((f"{count:,} {kind}" for kind, count in kinds.most_common()), 12)
        log.info(
            "Passed over %s of other kinds: %s.", "1 file" if kinds.total() == 1 else f"{kinds.total():,} files", listed
        )


def _by_shot(files: list[str]) -> dict[str, list[str]]:
    developed = {_shot(file): file for file in reversed(files) if file.lower().endswith(BESIDE_RAW)}
    raws = defaultdict(list)
    photos = []
    for file in files:
        if is_raw_name(file) and _shot(file) in developed:
            raws[developed[_shot(file)]].append(file)
        else:
            photos.append(file)
    if raws:
        log.info("%d RAW files are captioned once, by way of the JPEG or HEIC beside them.", len(files) - len(photos))
    return {photo: raws.get(photo, []) for photo in photos}


def _shot(file: str) -> str:
    return os.path.splitext(os.path.abspath(file))[0]
