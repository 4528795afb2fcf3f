"""FlickrStyle10K: line n of each style's file describes entry n of the pickled list beside it."""

import io
import pickle
import unicodedata
from pathlib import Path
from typing import Any

from threem.data.formats import flickr8k
from threem.data.records import Dataset, Row
from threem.data.source import Source, files_named
from threem.text.styles import FACTUAL

STYLES = {"funny_train.txt": "humorous", "romantic_train.txt": "romantic"}
TERMS = f"FlickrStyle10K (Gan et al. 2017): no licence stated; treat as research use only. {flickr8k.TERMS}"
# The public release lists Flickr8k's 6,000 training photos, then its 1,000 development photos.
PUBLIC_SPLITS = ["train"] * 5600 + ["val"] * 400 + ["test"] * 1000


class _NamesOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain names are allowed")


def read_folder(source: Source) -> Dataset | None:
    files = files_named(source.path, tuple(STYLES), depth=3)
    if not files:
        return None
    rows = _styled(source, files)
    folders = _folders(source.path)
    factual = next(filter(None, (flickr8k.find_captions(source.open(folder)) for folder in folders)), None)
    if factual:
        splits = {row.image: row.split for row in rows}
        names = {short_name(image): image for image in splits} | {image: image for image in splits}
        facts = [row._replace(image=names[row.image]) for row in factual.rows if row.image in names]
        rows += [row._replace(style=FACTUAL, split=splits[row.image]) for row in facts]
        if len(facts) < len(factual.rows):
            others = len(factual.rows) - len(facts)
            source.notes.append(f"Left out {others:,} factual captions of photos that FlickrStyle does not list.")
    else:
        source.notes.append("Found no Flickr8k.token.txt, so there is no factual style.")
    return source.dataset("FlickrStyle10K", rows, *folders, terms=TERMS)


def read_file(source: Source) -> Dataset | None:
    if source.path.name.lower() not in STYLES or not source.path.with_name("train.p").exists():
        return None
    folders = _folders(source.path.absolute().parent.parent)
    return source.dataset("FlickrStyle10K", _styled(source, [source.path]), *folders, terms=TERMS)


def short_name(image: str) -> str:
    """Flickr30k's name for a Flickr8k photo."""
    return f"{image.partition('_')[0]}.jpg" if "_" in image else image


def _folders(folder: Path) -> tuple[Path, ...]:
    """Where the photos and the factual captions may be: the release's own folder holds neither."""
    return (folder, folder.absolute().parent) if folder.absolute().name.startswith("FlickrStyle_v") else (folder,)


def _styled(source: Source, files: list[Path]) -> list[Row]:
    rows: list[Row] = []
    splits: dict[str, str] = {}
    for file in files:
        names = _names(source.open(file.with_name("train.p")))
        lines = _lines(source.open(file))
        if len(names) != len(lines):
            raise source.open(file).error(f"it has {len(lines):,} captions, but train.p lists {len(names):,} photos.")
        if not splits and len(names) == len(PUBLIC_SPLITS):
            splits = dict(zip(names, PUBLIC_SPLITS, strict=True))
        style = STYLES[file.name.lower()]
        rows += [Row(name, line, style, splits.get(name, "")) for name, line in zip(names, lines, strict=True)]
    return rows


def _names(source: Source) -> list[str]:
    content = source.bytes
    if content.startswith(b"(l"):  # a text pickle, whose line ends git on Windows may have changed
        content = content.replace(b"\r\n", b"\n")
    try:
        names = _NamesOnly(io.BytesIO(content), encoding="utf-8").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise source.error(f"it is not a plain list of photo names: {error}.") from error
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise source.error("it is not a plain list of photo names.")
    return names


def _lines(source: Source) -> list[str]:
    """Split before decoding: one line of the romantic file holds a GBK comma."""
    if source.options.encoding or b"\0" in source.bytes:
        return source.text.rstrip().split("\n")
    lines = []
    for line in source.bytes.rstrip().split(b"\n"):
        try:
            lines.append(line.decode("utf-8-sig"))
        except UnicodeDecodeError:
            encoding = "gbk" if b"\xa3\xac" in line else "cp1252"
            lines.append(unicodedata.normalize("NFKC", line.decode(encoding, errors="replace")))
    return lines
