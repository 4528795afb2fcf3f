"""Photos with captions beside them: `beach.txt`, `beach.caption` or `beach.STYLE.txt`, a caption a line."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from threem.data.records import SPLIT_NAMES, Dataset, Row, split_folders
from threem.data.source import Source, visible
from threem.errors import first_few
from threem.photos.names import is_photo_name, photos_under

NO_STYLE = ("images", "imgs", "img", "photos", "pictures")  # folder names that name no voice
_REPEATS = re.compile(r"^\d{1,3}_(?=\D)")  # kohya's folders start with how often to repeat them: 30_calm


def read_folder(source: Source) -> Dataset | None:
    folders: defaultdict[Path, list[Path]] = defaultdict(list)
    for photo in photos_under(source.path):
        folders[photo.parent].append(photo)
    splits = split_folders(photos[0].relative_to(source.path).as_posix() for photos in folders.values())
    joined = []
    rows = []
    bare = []
    shared = []
    orphans = list[str]()
    for folder, photos in folders.items():
        stems = Counter(photo.stem for photo in photos)
        sidecars = _sidecars(folder, set(stems))
        parts = (Path(os.path.abspath(source.path)).name, *folder.relative_to(source.path).parts)
        split = splits[photos[0].relative_to(source.path).as_posix()]
        named = next((part for part in reversed(parts) if part.lower() not in (*SPLIT_NAMES, *NO_STYLE)), "")
        voice = source.options.style or _REPEATS.sub("", named)
        owners = {name for photo in photos for name in (photo.name, photo.stem)}
        orphans += [file.name for owner, files in sidecars.items() if owner not in owners for file, _ in files]
        for photo in photos:
            image = photo.relative_to(source.path).as_posix()
            own = sidecars.get(photo.name) or sidecars.get(photo.stem, [])
            if not own:
                bare.append(image)
            elif stems[photo.stem] > 1 and photo.name not in sidecars:
                shared.append(image)
            for file, style in own:
                text = "\n".join(line.strip() for line in source.open(file).lines).strip()
                if "\n\n" in text:
                    joined.append(file.name)
                lines = [text] if "\n\n" in text else text.split("\n")
                rows += [Row(image, line, style or voice, split) for line in lines]
    if not rows:
        return None
    if joined:
        source.notes.append(f"{len(joined):,} sidecars have paragraphs, so each is one caption: {first_few(joined)}.")
    if bare:
        source.notes.append(f"{len(bare):,} photos have no sidecar: {first_few(bare)}.")
    if orphans:
        source.notes.append(f"{len(orphans):,} text files have no photo beside them: {first_few(orphans)}.")
    if shared:
        source.notes.append(f"{len(shared):,} photos share a sidecar with one of the same stem: {first_few(shared)}.")
    return source.dataset("sidecars", rows)


def _sidecars(folder: Path, stems: set[str]) -> dict[str, list[tuple[Path, str]]]:
    """Each photo stem's (or full name's) caption files, with the style that their names carry."""
    found: defaultdict[str, list[tuple[Path, str]]] = defaultdict(list)
    for file in visible(folder):
        if file.suffix.lower() in (".txt", ".caption"):
            owner, _, style = file.stem.rpartition(".")
            if file.stem in stems or is_photo_name(file.stem) or not style[:1].isalpha():
                owner = file.stem
                style = ""
            found[owner].append((file, style))
    return found
