"""ppl: a trigram model with interpolated modified Kneser-Ney smoothing (Chen and Goodman 1998)."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from threem.metrics.statistics import Measure

ORDER = 3
START = " <s>"
END = " </s>"  # no token holds a space
FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # for a corpus too small to estimate them; KenLM's choice

Ngram = tuple[str, ...]


class TrigramModel:
    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        # Trigrams, and bigrams that open a sentence, count their occurrences. The rest count the words before them.
        counts: list[Counter[Ngram]] = [Counter() for _ in range(ORDER)]
        for sentence in sentences:
            words = (START, *sentence, END)
            for end in range(2, len(words) + 1):
                counts[min(end, ORDER) - 1][words[max(0, end - ORDER) : end]] += 1
        for order in reversed(range(1, ORDER)):
            counts[order - 1].update(ngram[1:] for ngram in counts[order])

        self._kept: dict[Ngram, float] = {}  # an n-gram's discounted share of its context
        self._spare: dict[Ngram, float] = {}  # the share that a context leaves to the next shorter one
        for level in counts:
            discounts = _discounts(Counter(level.values()))
            totals: defaultdict[Ngram, int] = defaultdict(int)
            for ngram, count in level.items():
                totals[ngram[:-1]] += count
            for ngram, count in level.items():
                context = ngram[:-1]
                discount = discounts[min(count, 3)]
                self._kept[ngram] = (count - discount) / totals[context]
                self._spare[context] = self._spare.get(context, 0.0) + discount / totals[context]
        self.words = frozenset(word for (word,) in counts[0])

    def probability(self, context: Ngram, word: str) -> float:
        shorter = self.probability(context[1:], word) if context else 1 / (len(self.words) + 1)  # one is for unknowns
        return self._kept.get((*context, word), 0.0) + self._spare.get(context, 1.0) * shorter

    def nll(self, sentence: Sequence[str]) -> tuple[float, int]:
        """Minus the log-probability, and the tokens that it covers: the end counts, and unknown words do not."""
        words = (START, *sentence, END)
        known = [at for at in range(1, len(words)) if words[at] in self.words]
        total = sum(math.log(self.probability(words[max(0, at - ORDER + 1) : at], words[at])) for at in known)
        return -total, len(known)


def perplexity(nlls: Sequence[tuple[float, int]]) -> Measure:
    return Measure(np.array(nlls), lambda sums: np.exp(sums[..., 0] / sums[..., 1]))


def _discounts(seen: Counter[int]) -> tuple[float, ...]:
    """For n-grams seen 0, 1, 2 and 3 or more times; `seen[k]` is how many were seen k times."""
    if not (seen[1] and seen[2] and seen[3]):
        return FALLBACK_DISCOUNTS
    y = seen[1] / (seen[1] + 2 * seen[2])
    discounts = [k - (k + 1) * y * seen[k + 1] / seen[k] for k in (1, 2, 3)]
    return (0.0, *discounts) if min(discounts) > 0 else FALLBACK_DISCOUNTS
