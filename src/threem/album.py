"""What has been said in one album, so that no later caption echoes it."""

import re
from collections.abc import Iterable

ECHO_WORDS = 5  # a caption that shares a run of so many words with an earlier one is an echo of it

_WORD = re.compile(r"\w+(?:'\w+)*")


class Album:
    """It knows captions by their words alone, so it finds a line inside a prefix, a note or a user's edit."""

    def __init__(self, captions: Iterable[str] = ()) -> None:
        self._captions: list[str] = []  # as their words, each between spaces
        self._last_use: dict[int, int] = {}  # from the hash of a run of words to its latest caption
        self.extend(captions)

    def add(self, caption: str) -> None:
        words = words_of(caption)
        for run in runs_of(words, ECHO_WORDS):
            self._last_use[hash(run)] = len(self._captions)
        self._captions.append(_spaced(words))

    def extend(self, captions: Iterable[str]) -> None:
        for caption in captions:
            self.add(caption)

    def last_use(self, line: str) -> int | None:
        """The position of the latest caption that this line would echo, or None if it echoes none."""
        words = words_of(line)
        if len(words) < ECHO_WORDS:
            whole = _spaced(words)
            return next((at for at in reversed(range(len(self._captions))) if whole in self._captions[at]), None)
        uses = [self._last_use.get(hash(run)) for run in runs_of(words, ECHO_WORDS)]
        return max((use for use in uses if use is not None), default=None)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold().replace("’", "'"))


def runs_of(words: list[str], length: int) -> list[tuple[str, ...]]:
    return [tuple(words[first : first + length]) for first in range(len(words) - length + 1)]


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "
