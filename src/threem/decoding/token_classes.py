"""The search's view of a vocabulary, of whole words or of their pieces."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from threem.decoding.interface import TokenClasses
from threem.text.subwords import Subwords, opens_word
from threem.text.vocabulary import END, PAD, START, UNKNOWN, Vocabulary
from threem.text.words import DANGLING, banned_words, is_mark

NEVER_BEFORE_OF = ("in", "on", "at", "a", "an", "the")


def token_classes_of(vocabulary: Vocabulary | Subwords, ban: tuple[str, ...] = ()) -> TokenClasses:
    return _token_classes(vocabulary, ban)  # the cache would tell a default `ban` from a given one


@lru_cache(maxsize=16)
def _token_classes(vocabulary: Vocabulary | Subwords, ban: tuple[str, ...]) -> TokenClasses:
    if isinstance(vocabulary, Vocabulary):
        return _of_whole_words(vocabulary, banned_words(ban))
    if ban:
        return replace(token_classes_of(vocabulary), forbid=_Ban(vocabulary.spellings, banned_words(ban)))
    return _of_pieces(vocabulary.spellings)


def _of_whole_words(vocabulary: Vocabulary, unwanted: set[str]) -> TokenClasses:
    banned = [word for word in vocabulary.words if not unwanted.isdisjoint([word.lower(), *word.lower().split("-")])]
    marks = [word for word in vocabulary.words if is_mark(word)]
    return TokenClasses(
        start=START,
        end=END,
        never=(PAD, START, UNKNOWN, *vocabulary.ids_of(banned)),
        dangling=tuple(vocabulary.ids_of(DANGLING)),
        marks=tuple(vocabulary.ids_of(marks)),
        stops=tuple(vocabulary.ids_of(mark for mark in marks if mark[-1] in ".!?")),
        of=tuple(vocabulary.ids_of(["of"])),
        never_before_of=tuple(vocabulary.ids_of(NEVER_BEFORE_OF)),
    )


def _of_pieces(spellings: Sequence[bytes]) -> TokenClasses:
    never, pieces, dangling, marks, stops = (list[int]() for _ in range(5))
    for token, spelling in enumerate(spellings):
        if spelling.isalnum():  # these two kinds are most of the tokens, and need no closer look
            pieces.append(token)
            continue
        if spelling[:1] == b" " and spelling[1:].isalnum():
            dangling += [token] * (spelling[1:].decode().lower() in DANGLING)
            continue
        text = spelling.decode(errors="replace").strip().lower()
        if not spelling or min(spelling) < ord(" ") or b"  " in spelling:
            never += [token] * (token != END)
        elif not opens_word(spelling):
            pieces.append(token)
        elif text in DANGLING or text in ("", "#", "@"):
            dangling.append(token)
        if text and not text[0].isalnum() and is_mark(text):
            marks.append(token)
            stops += [token] * (text.rstrip("\"')")[-1:] in (".", "!", "?"))
    before_of = {f" {word}".encode() for word in NEVER_BEFORE_OF}
    return TokenClasses(
        start=START,
        end=END,
        never=tuple(never),
        dangling=tuple(dangling),
        marks=tuple(marks),
        stops=tuple(stops),
        pieces=tuple(pieces),
        letter_starts=frozenset(
            token for token, text in enumerate(spellings) if text[:1] == b" " and text[1:].isalnum()
        ),
        of=tuple(token for token, spelling in enumerate(spellings) if spelling == b" of"),
        never_before_of=tuple(token for token, spelling in enumerate(spellings) if spelling in before_of),
    )


class _Ban:
    """The tokens that would complete a banned word, however it is cut into pieces."""

    def __init__(self, spellings: Sequence[bytes], words: set[str]) -> None:
        self._spellings = spellings
        self._words = {form.encode().lower() for word in words for form in (word, word.capitalize(), word.upper())}
        self._tokens = defaultdict(list)
        for token, spelling in enumerate(spellings):
            self._tokens[spelling.lower()].append(token)
        marks = [word for word in self._words if not word.isalnum() and word.isascii()]  # "!" is also in '!"' and "!!"
        self._always = [token for word in self._words for token in self._tokens[b" " + word]]
        self._always += [token for token, spelling in enumerate(spellings) if any(mark in spelling for mark in marks)]

    def __call__(self, written: Sequence[int]) -> Iterator[int]:
        yield from self._always
        text = b"".join(self._spellings[token] for token in written).lower()
        for word in self._words:
            for cut in range(len(word)):
                inside_another = text[: len(text) - cut][-1:].isalnum() and word[:1].isalnum()
                if text.endswith(word[:cut]) and not inside_another:
                    yield from self._tokens.get(word[cut:], ())
