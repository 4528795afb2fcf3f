"""Which column of a table holds what."""

import re
from collections.abc import Sequence

from threem.data.source import Source
from threem.errors import DataError, first_few, suggest

# For each role, the usual names, then names that count only where there is no usual one.
NAMES = {
    "image": (
        ("image", "filename", "path", "photo"),
        ("imagepath", "imagename", "imagefile", "filepath", "file", "img", "picture"),
        ("imageid", "imagehash"),
    ),
    "caption": (("caption", "text", "comment"), ("captions", "sentence", "description")),
    "style": (("style", "personality", "tone", "voice"),),
    "split": (("split",),),
}

ID_NAMES = ("imageid", "imgid", "photoid", "cocoid")  # of the id that COCO results call a photo by
NOTE_NAMES = {"image": NAMES["image"], "caption": (("note", "notes"),), "style": (), "split": ()}

_BOOKKEEPING = re.compile(r"|id|imageid|index|unnamed:\d+|path|logprob|finished")


def plain_name(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header).casefold()


def candidates(source: Source, headers: Sequence[str], role: str) -> list[int]:
    names = [plain_name(header) for header in headers]
    chosen = {key.strip().lower(): plain_name(name) for key, name in source.options.columns.items()}
    for unknown in chosen.keys() - NAMES.keys():
        raise DataError(f"--column has no role {unknown!r}. {suggest(unknown, NAMES)}")
    if role in chosen:
        return [index for index, name in enumerate(names) if name == chosen[role]]
    for tier in (NOTE_NAMES if source.text_role == "note" else NAMES)[role]:
        if found := [index for index, name in enumerate(names) if name in tier and name not in chosen.values()]:
            return found
    return []


def find_columns(source: Source, headers: Sequence[str]) -> dict[str, int]:
    """The position of each role that the table has."""
    found = {role: candidates(source, headers, role) for role in NAMES}
    named = [header.strip() for header in headers if header.strip()]
    if source.text_role == "note":
        if len(found["image"]) != 1 or len(found["caption"]) != 1:
            raise source.error(f"it needs one column image and one column note, and has {first_few(named, 12)}.")
        return {"image": found["image"][0], "caption": found["caption"][0]}
    # A table of nothing but captions, styles and splits is text alone. Any other needs photos.
    has_more = len(named) > sum(len(places) for places in found.values())
    asked = {role.strip().lower() for role in source.options.columns}
    for role, places in found.items():
        if len(places) > 1:
            choices = " or ".join(repr(headers[place].strip()) for place in places)
            raise source.error(f"the {role} could be in the column {choices}. Pick one with --column {role}=NAME.")
        if not places and (role == "caption" or role in asked or (role == "image" and has_more)):
            raise source.error(
                f"found no {role} column among {first_few(named, 12)}. Name it with --column {role}=NAME."
            )
    columns = {role: places[0] for role, places in found.items() if places}
    spare = [name for place, name in enumerate(headers) if place not in columns.values()]
    spare = [
        name.strip() for name in spare if not (_BOOKKEEPING.fullmatch(plain_name(name)) or plain_name(name) in ID_NAMES)
    ]
    if spare and (lacking := [role for role in ("style", "split") if role not in columns]):
        source.notes.append(
            f"Not used: the columns {first_few(spare)}. If one holds the {' or '.join(lacking)}, name it with --column."
        )
    elif spare:
        source.notes.append(f"Not used: the columns {first_few(spare)}.")
    return columns
