"""CIDEr-D as a training reward: one caption at a time, with n-gram weights fixed by the training captions."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from threem.metrics.overlap import CIDER_SIGMA, ORDER

Ngram = tuple[Hashable, ...]


class Weighed(NamedTuple):
    counts: Counter[Ngram]
    norms: list[float]  # squared, for each order
    length: int  # in bigrams, as the official scorer counts it


class Cider:
    """CIDEr-D, with n-grams weighted by their rarity among `references`, which holds each photo's captions."""

    def __init__(self, references: Sequence[Sequence[Sequence[Hashable]]]) -> None:
        photos_with = Counter(ngram for truths in references for ngram in set().union(*map(_ngrams, truths)))
        self._unseen = math.log(len(references)) ** 2
        self._weight = {ngram: math.log(len(references) / count) ** 2 for ngram, count in photos_with.items()}

    def weigh(self, words: Sequence[Hashable]) -> Weighed:
        counts = _ngrams(words)
        norms = [0.0] * ORDER
        length = 0
        for ngram, count in counts.items():
            norms[len(ngram) - 1] += count * count * self._weight.get(ngram, self._unseen)
            length += count * (len(ngram) == 2)
        return Weighed(counts, norms, length)

    def score(self, words: Sequence[Hashable], truths: Sequence[Weighed]) -> float:
        """From 0 to 10."""
        own = self.weigh(words)
        total = 0.0
        for truth in truths:
            shared = [0.0] * ORDER
            for ngram, count in own.counts.items():
                if theirs := truth.counts.get(ngram):
                    shared[len(ngram) - 1] += min(count, theirs) * theirs * self._weight.get(ngram, self._unseen)
            cosines = sum(
                dot / math.sqrt(a * b) for dot, a, b in zip(shared, own.norms, truth.norms, strict=True) if dot
            )
            total += cosines * math.exp(-((own.length - truth.length) ** 2) / (2 * CIDER_SIGMA**2))
        return 10 * total / ORDER / len(truths)


def _ngrams(words: Sequence[Hashable]) -> Counter[Ngram]:
    counts: Counter[Ngram] = Counter()
    for order in range(1, ORDER + 1):
        counts.update(zip(*(words[start:] for start in range(order)), strict=False))
    return counts
