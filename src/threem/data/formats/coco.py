"""COCO's references. Its results are a JSON table of `image_id` and `caption`."""

import posixpath
import re

from threem.data.records import Dataset, Row
from threem.data.source import Source, text_of
from threem.errors import first_few
from threem.photos.names import is_photo_name


def coco_id(image: str) -> int | str:
    """A photo's id, from its name: 391895 for `COCO_val2014_000000391895.jpg`, and `beach` for `beach.jpg`."""
    name = posixpath.basename(image)
    stem = posixpath.splitext(name)[0] if is_photo_name(name) else name
    number = re.fullmatch(r"(?:COCO_[a-z]+[0-9]{4}_)?([0-9]{1,12})", stem)
    return int(number[1]) if number else stem


def _own_id(value: int | float | str) -> int | str:
    """A table's library may have written 7 as 7.0."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    return value


def read_file(source: Source) -> Dataset | None:
    if not (isinstance(source.json, dict) and "annotations" in source.json):
        return None
    images = {text_of(image["id"]): image for image in source.json.get("images", [])}
    rows = []
    unlisted = []
    for annotation in source.json["annotations"]:
        key = text_of(annotation["image_id"])
        if images and key not in images:
            unlisted.append(key)
        image = images.get(key, {})
        name = text_of(image.get("file_name")) or key
        split = text_of(image.get("split"))
        style = text_of(annotation.get("style") or annotation.get("personality"))
        rows.append(Row(name, text_of(annotation["caption"]), style, split, _own_id(annotation["image_id"])))
    if unlisted:
        source.notes.append(f"{len(unlisted):,} captions have an id that `images` lacks: {first_few(unlisted)}.")
    folder = source.path.absolute().parent
    return source.dataset("COCO", rows, *((folder, folder.parent) if folder.name == "annotations" else (folder,)))
