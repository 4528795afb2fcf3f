"""What most examples of a voice share: names, closing hashtags and other phrases."""

from collections import Counter
from collections.abc import Iterable, Sequence

import regex

from threem.text.word_kinds import FUNCTION
from threem.text.words import split_words

HABITUAL = 0.6  # the share of the examples that have a phrase, from which it is a habit

_TAG = regex.compile(r"(?<![\w#@])[#@]\w+(?:\.\w+)*")
_CLOSING_TAGS = regex.compile(rf"(?:\s*{_TAG.pattern})+[\s\p{{So}}\ufe0f\u200d]*$")
_NAME_WORD = r"\p{Lu}\w*(?:['’.-]\w+)*"
_NAME_RUN = regex.compile(rf"(?<![\w#@]){_NAME_WORD}(?: (?:(?:[&+]|and|of|the|de|du|la|le|'n'|\d+) )*{_NAME_WORD})*")


def closing_tags(examples: Sequence[str]) -> str:
    """The hashtags and handles that most examples end on, in their usual order."""
    runs = [_TAG.findall(found[0]) for text in examples if (found := _CLOSING_TAGS.search(text))]
    return " ".join(_shared(runs, len(examples)))


def without_closing_tags(text: str) -> str:
    return _CLOSING_TAGS.sub("", text) or text


def shared_names(examples: Sequence[str]) -> list[str]:
    """The longest names that most examples have, and the tags that they have inside the sentence.

    A phrase that only ever starts a sentence has its capital for that reason, and is no name.
    """
    common = _shared((_names(text) + _TAG.findall(text) for text in examples), len(examples))
    longest = [name for name in common if not any(name != other and name in other for other in common)]
    return [name for name in longest if " " in name or any(_inside_sentence(name, text) for text in examples)]


def habits_of(examples: Sequence[str]) -> list[tuple[str, ...]]:
    """The longest phrases that most examples share. "a" and a full stop are no habits."""
    counts = Counter(phrase for text in examples for phrase in phrases(text))
    common = {phrase for phrase, count in counts.items() if count >= HABITUAL * len(examples)}
    longest = common - {phrase[1:] for phrase in common} - {phrase[:-1] for phrase in common}
    telling = [one for one in longest if len(one) > 2 or not {word.lower() for word in one} <= FUNCTION | {".", ","}]
    return sorted(telling, key=lambda phrase: (-counts[phrase], phrase))


def phrases(text: str) -> set[tuple[str, ...]]:
    words = split_words(text)
    return {tuple(words[at : at + size]) for at in range(len(words)) for size in range(1, 13)}


def _shared(found: Iterable[list[str]], examples: int) -> list[str]:
    counts = Counter(one for own in found for one in dict.fromkeys(own))
    return [one for one, count in counts.items() if count >= HABITUAL * examples]


def _names(text: str) -> list[str]:
    """Every part of each run of capitalised words, since "Visit Moss & Fern" holds "Moss & Fern"."""
    names = []
    for run in _NAME_RUN.findall(text):
        words = run.split()
        ends = [at for at, word in enumerate(words) if word[0].isupper()]
        names += [" ".join(words[first : last + 1]) for first in ends for last in ends if first <= last]
    names += [name[:-2] for name in names if name.endswith(("'s", "’s"))]
    return [name for name in names if name.lower().replace("’", "'") not in FUNCTION]


def _inside_sentence(name: str, text: str) -> bool:
    return bool(regex.search(rf"[\w,] {regex.escape(name)}(?!\w)", text))
