"""Minimum Bayes risk: the best caption is the one that agrees most with the others that could have been written.

Agreement is the F1 of two captions' content words. It knows no references, word weights or n-grams, so it is none of
the metrics that score the result.
"""

from collections.abc import Sequence
from statistics import fmean

from threem.text.word_kinds import FUNCTION
from threem.text.words import plain_words


def agreement(candidates: Sequence[str], voters: Sequence[str]) -> list[float]:
    """Each candidate's mean agreement with the voters, from 0 to 1."""
    votes = [_content_words(text) for text in voters]
    return [fmean(_f1(words, vote) for vote in votes) for words in map(_content_words, candidates)]


def _content_words(caption: str) -> set[str]:
    return set(plain_words(caption)) - FUNCTION


def _f1(ours: set[str], theirs: set[str]) -> float:
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
