"""Dense captions made elsewhere: DenseCap's `results.json`, or the 3M authors' `img_caption.json`."""

import gzip
import json
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from threem.data.source import Source, text_of, visible
from threem.errors import DataError, first_few
from threem.features.photo_features import DENSE_CAPTIONS
from threem.files import StrPath, write_file
from threem.photos.names import is_photo_name


def read_dense_captions(path: StrPath, images: Mapping[str, int | str | None]) -> dict[str, tuple[str, ...]]:
    """For each photo, given with its COCO id. `path` is a file, which may be gzipped, or a folder of such parts."""
    path = Path(path)
    files = [file for file in visible(path) if file.name.endswith((".json", ".json.gz"))] if path.is_dir() else [path]
    known: dict[str, tuple[str, ...]] = {}
    for file in files:
        source = Source(file)
        try:
            known |= {_key(name): captions for name, captions in _entries(source.json)}
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise source.error("it is neither DenseCap's results nor a map from photos to their `captions`.") from error

    found = {}
    missing = []
    owners = dict[str, str]()
    for image, image_id in images.items():
        keys = (_key(image), posixpath.basename(_key(image)), *([] if image_id is None else [str(image_id)]))
        if (key := next((key for key in keys if key in known), None)) is None:
            missing.append(image)
        elif owners.setdefault(key, image) != image:
            raise DataError(f"{path}: the entry {key!r} could be for {owners[key]} or {image}. Key it by its path.")
        else:
            found[image] = known[key]
    if missing:
        raise DataError(f"{path} has no dense captions for {len(missing):,} photos: {first_few(missing)}.")
    return found


def write_dense_captions(path: Path, captions: Mapping[str, Sequence[str]]) -> None:
    """In the 3M authors' layout, and gzipped if the name ends in .gz."""
    content = json.dumps({image: {"captions": list(texts)} for image, texts in captions.items()}).encode()
    write_file(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def _key(name: str) -> str:
    name = posixpath.normpath(name.replace("\\", "/"))
    return posixpath.splitext(name)[0] if is_photo_name(posixpath.basename(name)) else name


def _entries(content: Any) -> Iterable[tuple[str, tuple[str, ...]]]:
    if not isinstance(content.get("results"), list):
        return [(name, tuple(_phrases(entry["captions"])[:DENSE_CAPTIONS])) for name, entry in content.items()]
    entries = []
    for entry in content["results"]:  # DenseCap gives hundreds for a photo, and many of them twice
        captions = _phrases(entry["captions"])
        ranked = sorted(zip(entry.get("scores") or [0] * len(captions), captions, strict=True), key=lambda p: -p[0])
        best = dict.fromkeys(caption for _, caption in ranked if caption)
        entries.append((posixpath.basename(entry["img_name"]), tuple(best)[:DENSE_CAPTIONS]))
    return entries


def _phrases(captions: Any) -> list[str]:
    if not isinstance(captions, list):
        raise TypeError(captions)
    return [" ".join(text_of(caption).replace("<UNK>", " ").split()) for caption in captions]
