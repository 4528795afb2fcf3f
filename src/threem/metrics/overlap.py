"""BLEU, ROUGE-L and CIDEr-D as the official COCO scorer computes them, on tokenised captions."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

Tokens = Sequence[str]
References = Sequence[Sequence[Tokens]]
Ngram = tuple[Hashable, ...]

ORDER = 4
ROUGE_BETA = 1.2
CIDER_SIGMA = 6.0


def bleu_statistics(results: Sequence[Tokens], references: References) -> np.ndarray:
    """(photos, 10): matches and n-grams for each order, the length, and the nearest reference length."""
    lines = []
    for result, truths in zip(results, references, strict=True):
        words, others = _words(result), [_words(truth) for truth in truths]
        known, matches = [_ngrams(other) for other in others], [0] * ORDER
        for ngram, count in _ngrams(words).items():
            matches[len(ngram) - 1] += min(count, max(counts.get(ngram, 0) for counts in known))
        nearest = min((len(other) for other in others), key=lambda length: (abs(length - len(words)), length))
        lines.append([*matches, *(max(0, len(words) - n) for n in range(ORDER)), len(words), nearest])
    return np.array(lines, dtype=float)


def bleu(totals: np.ndarray, order: int) -> np.ndarray:
    """x100, from summed statistics (..., 10). The small constants are the official scorer's, and keep 0/0 at 0."""
    precision = (totals[..., :order] + 1e-15) / (totals[..., ORDER : ORDER + order] + 1e-9)
    shortfall = (totals[..., -1] + 1e-9) / (totals[..., -2] + 1e-15)
    score: np.ndarray = 100 * precision.prod(-1) ** (1 / order) * np.exp(np.minimum(0, 1 - shortfall))
    return score


def rouge_l(results: Sequence[Tokens], references: References) -> np.ndarray:
    """Each photo's score. Precision and recall are each the best over the references."""
    scores = np.zeros(len(results))
    for index, (result, truths) in enumerate(zip(results, references, strict=True)):
        common = [_longest_common(result, truth) for truth in truths]
        if max(common):
            precision = max(common) / len(result)
            recall = max(length / len(truth) for length, truth in zip(common, truths, strict=True) if length)
            scores[index] = (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)
    return scores


class Weighed(NamedTuple):
    counts: Counter[Ngram]
    norms: list[float]  # squared, for each order
    length: int  # in bigrams, as the official scorer counts it


class Cider:
    """CIDEr-D, with n-grams weighted by their rarity among `references`, which holds each photo's captions."""

    def __init__(self, references: Sequence[Sequence[Sequence[Hashable]]]) -> None:
        self.counted = [[_ngrams(truth) for truth in truths] for truths in references]
        photos_with = Counter(ngram for truths in self.counted for ngram in set().union(*truths))
        self._unseen = math.log(len(references)) ** 2
        self._weight = {ngram: math.log(len(references) / count) ** 2 for ngram, count in photos_with.items()}

    def weigh(self, words: Sequence[Hashable] | Counter[Ngram]) -> Weighed:
        counts, norms, length = words if isinstance(words, Counter) else _ngrams(words), [0.0] * ORDER, 0
        for ngram, count in counts.items():
            norms[len(ngram) - 1] += count * count * self._weight.get(ngram, self._unseen)
            length += count * (len(ngram) == 2)
        return Weighed(counts, norms, length)

    def score(self, words: Sequence[Hashable], truths: Sequence[Weighed]) -> float:
        """From 0 to 10."""
        own, total = self.weigh(words), 0.0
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


def cider_d(results: Sequence[Tokens], references: References) -> np.ndarray:
    """Each photo's score, weighted by these very references."""
    cider = Cider([[_words(truth) for truth in truths] for truths in references])
    pairs = zip(results, cider.counted, strict=True)
    return np.array([cider.score(_words(result), list(map(cider.weigh, truths))) for result, truths in pairs])


def _words(tokens: Tokens) -> list[str]:
    """A token such as "1 1/2" holds a no-break space. Officially, BLEU and CIDEr split there and ROUGE-L does not."""
    return " ".join(tokens).split()


def _ngrams(words: Sequence[Hashable]) -> Counter[Ngram]:
    counts: Counter[Ngram] = Counter()
    for order in range(1, ORDER + 1):
        counts.update(zip(*(words[start:] for start in range(order)), strict=False))
    return counts


def _longest_common(first: Tokens, second: Tokens) -> int:
    """The length of the longest common subsequence, with one bit of an integer for each token of `first`."""
    places: dict[str, int] = {}
    for position, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << position
    everything = unmatched = (1 << len(first)) - 1
    for token in second:
        matched = unmatched & places.get(token, 0)
        unmatched = ((unmatched + matched) | (unmatched - matched)) & everything
    return len(first) - unmatched.bit_count()
