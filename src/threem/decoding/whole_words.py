"""The search's view of a whole-word vocabulary."""

from functools import lru_cache

from threem.decoding.interface import Lexicon
from threem.errors import ConfigError
from threem.text.vocabulary import END, PAD, START, UNKNOWN, Vocabulary
from threem.text.words import DANGLING, is_mark, split_words


def banned_words(ban: tuple[str, ...]) -> set[str]:
    for entry in ban:
        if (count := len(split_words(entry))) != 1:
            raise ConfigError(f"Ban one word at a time: {entry!r} is {count} words and marks.")
    return {split_words(entry.lower())[0] for entry in ban}


@lru_cache(maxsize=16)
def lexicon_of(vocabulary: Vocabulary, ban: tuple[str, ...]) -> Lexicon:
    unwanted = banned_words(ban)
    banned = [word for word in vocabulary.words if not unwanted.isdisjoint([word.lower(), *word.lower().split("-")])]
    marks = [word for word in vocabulary.words if is_mark(word)]
    return Lexicon(
        start=START,
        end=END,
        never=(PAD, START, UNKNOWN, *vocabulary.ids_of(banned)),
        dangling=tuple(vocabulary.ids_of(DANGLING)),
        marks=tuple(vocabulary.ids_of(marks)),
        stops=tuple(vocabulary.ids_of(mark for mark in marks if mark[-1] in ".!?")),
    )
