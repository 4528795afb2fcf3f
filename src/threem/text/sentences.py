"""Proper sentences from a data set that was stored tokenised, as in "a dog 's ball , red ."."""

import re
from collections.abc import Sequence

from threem.text.words import join_words, split_words


def proper_sentences(captions: Sequence[str]) -> list[str]:
    """The captions of one style. Unless a good share of them end on a spaced full stop, they stay as written."""
    if 3 * sum(text.endswith(" .") for text in captions) <= len(captions):
        return list(captions)
    return [_proper(text) for text in captions]


def _proper(caption: str) -> str:
    text = re.sub(r"[\s,;:.]+$", "", join_words(split_words(caption)))
    text = re.sub(r"^\W*\w|[.!?] \w|\bi\b", lambda match: match[0].upper(), text)
    return text if text.endswith(("!", "?")) else f"{text}."
