"""Which files of a folder are photos, by their names alone. It loads no image library."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
)
PHOTO_NAME = rf"(?i:\w\.(?:{'|'.join(sorted(suffix[1:] for suffix in SUFFIXES))})\b)"  # a pattern: the end of one
# Folders that a program keeps as one document, and that it alone may change.
PACKAGE = re.compile(
    r".+\.(photos?library|(migrated)?(ap|photo|aperture)library|lrlibrary|lrdata|lrcat-data|cocatalog|fcpbundle"
    r"|imovielibrary|photoslibrarybackup)|iPhoto Library|Photo Booth Library|iPod Photo Cache",
    re.IGNORECASE,
)
# Folders of thumbnails, snapshots and deleted files, besides the hidden ones.
LITTER = re.compile(
    r"\..*|__MACOSX|@eaDir|[#@$]recycle(\.bin)?|RECYCLER|#snapshot|@Recently-Snapshot"
    r"|System Volume Information"
    r"|@__thumb|PreviewCache|CaptureOne|DxO PhotoLab Cache|Generated Images\.bundle|lost\+found",
    re.IGNORECASE,
)
CACHE_MARKS = {"CACHEDIR.TAG", ".ppstorage", ".immich"}  # of any program's cache, PhotoPrism's storage and Immich's


def is_photo_name(name: str) -> bool:
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in SUFFIXES


def files_under(folder: Path, enters: Callable[[Path], bool] = bool) -> Iterator[Path]:
    """The files of a folder and its subfolders, in name order, without hidden ones and other programs' litter."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link back to a folder that was read already
            folders.clear()
            continue
        seen.add(real)
        if len(seen) > 1 and not CACHE_MARKS.isdisjoint(names):
            folders.clear()
            continue
        folders[:] = sorted(
            name for name in folders if not _is_litter(name, folders, names) and enters(Path(parent, name))
        )
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_litter(folder: str, folders: list[str], files: list[str]) -> bool:
    """`folders` and `files` lie beside it."""
    if folder == "Trash":  # of a Capture One session
        return any(name.endswith(".cosessiondb") for name in (*files, *folders))
    return bool(LITTER.fullmatch(folder) or PACKAGE.fullmatch(folder))


def photos_under(folder: Path) -> Iterator[Path]:
    """Without RAW files. `finding.find_photos` has those too."""
    return (path for path in files_under(folder) if is_photo_name(path.name))
