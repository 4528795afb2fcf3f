"""What a note does to a chosen line: it may call for respect, and its facts are joined on as they were typed."""

import re
import unicodedata

from threem.album import words_of
from threem.lines.library import Library, Scene

_CLOSED = re.compile(r"[.!?:…。！？][\"'’”)]*$")
_LIFE_SPAN = re.compile(r"(?<![\d/-])(1[89]\d\d|20\d\d) ?[-–—] ?(1[89]\d\d|20\d\d)(?![\d/-])")
SHORTEST_LIFE = 7  # years. A shorter span is more likely a season, or time at school
LIFE_SPAN = "a life span"  # among note words, it stands for two years such as 1941-2023


def solemn_scene_of(note: str, library: Library) -> Scene | None:
    """The scene whose words the note has. A phrase that is listed as `not ...`, such as "crash course", is exempt."""
    if not note:
        return None
    spans = [int(last) - int(first) for first, last in _LIFE_SPAN.findall(note)]
    text = f"{note} {LIFE_SPAN}" if max(spans, default=0) >= SHORTEST_LIFE else note
    for scene in (one for one in library.scenes.values() if one.note_words):
        words = _spaced(text)
        for phrase in scene.note_words:
            if phrase.startswith("not "):
                words = words.replace(_spaced(phrase.removeprefix("not ")), " ")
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


def _spaced(text: str) -> str:
    """With no accents, dots or possessives, so that "R.I.P." is "rip" and "the hospital's" has "hospital"."""
    plain = "".join(one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one))
    plain = re.sub(r"\b(\w)\.(?=\w\b)", r"\1", plain)
    words = [word.removesuffix("'s") for word in words_of(plain)]
    return f" {' '.join(words)} "
