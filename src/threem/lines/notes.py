"""What a note does to a chosen line: it may call for respect, and its facts are joined on as they were typed."""

import re
import unicodedata
from functools import lru_cache

from threem.album import words_of
from threem.lines.library import Library, Scene

_CLOSED = re.compile(r"[.!?:…。！？][\"'’”)]*$")
_YEAR = re.compile(r"(?<!\d)(?:1[89]|20)\d\d(?!\d)")
_SPAN = re.compile(rf"({_YEAR.pattern}) ?(?:[-–—]|to) ?(?:[\w ,./]{{0,16}}[ ./])?({_YEAR.pattern})(?![\d/-])")
_MILESTONE = re.compile(r"anniversar|class of|retir|season|years|married|school|graduat", re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
SHORTEST_LIFE = 3  # years
LIFE_SPAN = "a life span"  # among note words, it stands for two dates such as 1941-2023


def solemn_scene_of(note: str, library: Library) -> Scene | None:
    """The scene whose words the note has. A phrase that is listed as `not ...`, such as "crash course", is exempt.

    Words that are only sometimes solemn belong to `any photo`, whose respectful lines presume nothing.
    """
    if not note:
        return None
    text = re.sub(r"#\w+", lambda tag: _CAMEL_HUMP.sub(" ", tag[0]), note)
    if not _MILESTONE.search(note) and any(
        int(last) - int(first) >= SHORTEST_LIFE for first, last in _SPAN.findall(note)
    ):
        text += f" {LIFE_SPAN}"
    noted = [scene for scene in library.scenes.values() if scene.note_words]
    for scene in sorted(noted, key=lambda scene: scene is library.any_photo):
        words = _spaced(text)
        for phrase in scene.note_words:
            if phrase.startswith("not "):
                words = words.replace(_spaced(phrase.removeprefix("not ")), " | ")
        if any(_spaced(phrase) in words for phrase in scene.note_words if not phrase.startswith("not ")):
            return scene
    return None


def with_note(line: str, note: str) -> str:
    """A note that can open a caption does, as a dateline would. Any other follows the line."""
    if not note:
        return line
    if all(word[0] in "#@" for word in note.split()):
        return f"{line} {note}"
    if note.split()[0].islower():
        return f"{line} ({note})"
    ends_in_emoji = unicodedata.category(note[-1]) in ("So", "Mn", "Sk")
    return f"{note} {line}" if _CLOSED.search(note) or ends_in_emoji or note[-1] in ",;" else f"{note}. {line}"


@lru_cache(maxsize=1024)
def _spaced(text: str) -> str:
    """With no accents, dots or possessives, so that "R.I.P." is "rip" and "the hospital's" has "hospital"."""
    plain = "".join(one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one))
    plain = re.sub(r"\b(\w)\.(?=\w\b)", r"\1", plain)
    words = [word.removesuffix("'s") for word in words_of(plain)]
    return f" {' '.join(words)} "
