"""How well a caption keeps to its note."""

from collections import Counter

import regex

from threem.text.word_kinds import FUNCTION

_WORD = regex.compile(r"[#@]?\w+(?:[.:]\w+)*")
_NAME = regex.compile(r"\p{Lu}\w*(?:(?: & | |-|['’])\p{Lu}\w*)+")  # of several words


def wrong_names(caption: str, note: str) -> list[str]:
    """The note's names, numbers and tags that the caption lacks, misspells or repeats."""
    asked = Counter(_WORD.findall(note))
    written = Counter(_WORD.findall(caption))
    wrong = [word for word, count in asked.items() if _is_name(word) and not 1 <= written[word] <= count]
    return wrong or [name for name in _NAME.findall(note) if _without_article(name) not in caption]


def coverage(caption: str, source: str) -> float:
    """The share of the telling words of `source` that the caption has, by their first five letters."""
    wanted = _stems(source)
    return len(wanted & _stems(caption)) / len(wanted) if wanted else 0.0


def _is_name(word: str) -> bool:
    if word.lower() in FUNCTION and word.istitle():
        return False
    return not (word.isascii() and word.isalpha() and word.islower())


def _without_article(name: str) -> str:
    first, _, rest = name.partition(" ")
    return rest if first.lower() in FUNCTION else name


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in _WORD.findall(text.lower()) if word not in FUNCTION}
