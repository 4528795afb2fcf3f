"""Hugging Face's imagefolder: a metadata table at the root, or in each split's folder."""

import posixpath

from threem.data.formats import table
from threem.data.records import Dataset, split_folders
from threem.data.source import Source, files_named


def read_folder(source: Source) -> Dataset | None:
    files = files_named(source.path, ("metadata.jsonl", "metadata.csv"), depth=2)
    if not files:
        return None
    if len({file.parent for file in files}) < len(files):
        raise source.error("it has both metadata.jsonl and metadata.csv in one folder. Name the one to read.")
    rows = []
    for file in files:
        part = source.open(file)
        folder = file.parent.relative_to(source.path).as_posix()
        found = table.read_json(part) or table.read_delimited(part)
        for row in found.rows if found else []:
            rows.append(row._replace(image=posixpath.join(folder, row.image.replace("\\", "/"))))
    splits = split_folders(row.image for row in rows)
    return source.dataset("imagefolder", [row._replace(split=row.split or splits[row.image]) for row in rows])
