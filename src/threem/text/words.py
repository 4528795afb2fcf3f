"""Captions to whole words and back, for the decoders that have a word vocabulary."""

import unicodedata
from collections.abc import Iterable

import regex

from threem.errors import ConfigError

# A caption that ends on one of these was cut short. The first line is the 3M authors' list.
_DANGLING = """
a an the in for at of with before after on upon near to is are am
and or but its their my your our into onto from , ; : ( - &
"""
DANGLING = frozenset(_DANGLING.split())

_TOKEN = regex.compile(
    r"""
      's\b
    | [\p{Han}\p{Hiragana}\p{Katakana}]                          # written without spaces
    | \d+(?:[.,:]\d+)+
    | [#@$]?[\p{L}\p{N}]\w*(?:(?:-|'(?!s\b))\w+)*                # words, hashtags, t-shirt, don't
    | [.!?]+ | -+ | [:;]-?[()](?!\S)
    | (?=\S)\X                                                   # one emoji, however many code points
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
_PLAIN_QUOTES = str.maketrans("’‘“”", "''\"\"")
_CLITIC_GAP = regex.compile(r"(?<=\w) (?=(?:n't|'re|'ve|'ll|'m|'d)\b)", regex.IGNORECASE)
_CLOSER = regex.compile(r"'s|[.!?]+|[,;:)\]%…。、，！？]", regex.IGNORECASE)
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}。、，！？]")


def split_words(caption: str) -> list[str]:
    """Words and punctuation marks in their own letter case. Text that is tokenised already gives the same."""
    text = unicodedata.normalize("NFC", caption).translate(_PLAIN_QUOTES)
    return _TOKEN.findall(_CLITIC_GAP.sub("", text))


def join_words(words: Iterable[str]) -> str:
    text = ""
    glued = True
    quoting = False
    for word in words:
        closes = _CLOSER.fullmatch(word) or (word == '"' and quoting)
        unspaced = _UNSPACED.match(word) and _UNSPACED.match(text[-1:])
        text += word if glued or closes or unspaced else f" {word}"
        quoting ^= word == '"'
        glued = word in ("(", "[") or (word == '"' and quoting)
    return text


def is_mark(word: str) -> bool:
    """Whether this is punctuation. An emoji is not."""
    return all(unicodedata.category(character).startswith("P") for character in word)


def plain_words(text: str) -> list[str]:
    """In lower case, and without punctuation."""
    return [word for word in split_words(text.lower()) if not is_mark(word)]


def repeats_a_trigram(words: list[str]) -> bool:
    trigrams = list(zip(words, words[1:], words[2:], strict=False))
    return len(set(trigrams)) < len(trigrams)


def banned_words(ban: tuple[str, ...]) -> set[str]:
    for entry in ban:
        if (count := len(split_words(entry))) != 1:
            raise ConfigError(f"Ban one word at a time: {entry!r} is {count} words and marks.")
    return {split_words(entry.lower())[0] for entry in ban}
