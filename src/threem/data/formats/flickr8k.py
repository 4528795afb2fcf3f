"""Flickr8k and Flickr30k: `name.jpg#0`, a tab and the caption, or Kaggle's CSV, under either file name."""

import re
from dataclasses import replace

from threem.data.formats import table
from threem.data.records import Dataset, Row
from threem.data.source import Source, files_named

FILE_NAMES = ("flickr8k.token.txt", "results_20130124.token", "captions.txt")
TERMS = "Flickr8k (Hodosh, Young and Hockenmaier 2013): research use only."
_LINE = re.compile(r'\s*"?(?P<image>[^\t,;"]+\.\w{3,4}(?:\.\d)?)#\d+"?(?: *[\t,;]| |$)(?P<caption>.*)')
_QUOTED = re.compile(r'"(?! )(?:[^"]|"")*"')
_FLICKR_NAME = re.compile(r"\d{5,}(_[0-9a-f]{10})?\.jpg")
_LISTS = {"flickr_8k.trainimages.txt": "train", "flickr_8k.devimages.txt": "val", "flickr_8k.testimages.txt": "test"}


def read_folder(source: Source) -> Dataset | None:
    found = find_captions(source)
    return found and replace(found, path=source.path, photo_folders=(source.path,))


def find_captions(source: Source, depth: int = 1) -> Dataset | None:
    for file in sorted(files_named(source.path, FILE_NAMES, depth), key=lambda f: FILE_NAMES.index(f.name.lower())):
        part = source.open(file)
        if found := read_file(part) or table.read_delimited(part):
            return found
    return None


def read_file(source: Source) -> Dataset | None:
    start = next((at for at, line in enumerate(source.first_lines(table.HEADER_WITHIN)) if _LINE.match(line)), None)
    if start is None:
        return None
    splits = {
        name.strip(): _LISTS[file.name.lower()]
        for file in files_named(source.path.parent, tuple(_LISTS), depth=0)
        for name in source.open(file).lines
    }
    rows = []
    for number, line in enumerate(source.lines[start:], start + 1):
        if match := _LINE.match(line):
            image = match["image"]
            caption = match["caption"].rstrip()
            if _QUOTED.fullmatch(caption):  # a spreadsheet saved it; Flickr8k's own quotes have a space inside
                caption = caption[1:-1].replace('""', '"')
            rows.append(Row(image, caption, split=splits.get(image, "")))
        elif line.strip(" \t,;"):
            raise source.error(f"line {number} is not of the form name.jpg#0, a tab, the caption.")
    folder = source.path.absolute().parent
    # The two official archives unpack side by side: Flickr8k_text and Flicker8k_Dataset.
    folders = (folder, folder.parent) if folder.name.lower() == "flickr8k_text" else (folder,)
    return source.dataset("Flickr8k", rows, *folders, terms=TERMS if _FLICKR_NAME.fullmatch(rows[0].image) else None)
