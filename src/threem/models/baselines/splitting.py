"""MemCap's split of a styled sentence into its content and its style."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from threem.metrics.fluency import END, START, TrigramModel

LONGEST_SPAN = 8
LEAST_CONTENT = 0.5  # of the sentence's words
LEAST_GAIN = 0.1  # in mean surprise a word; without it, every rare noun would go too


class Splitter:
    """It repeatedly deletes the span whose removal most lowers the perplexity under a model of factual captions."""

    def __init__(self, factual: Iterable[Sequence[int]]) -> None:
        model = TrigramModel([str(word) for word in caption] for caption in factual)
        self._nll = lru_cache(2**18)(lambda *words: -math.log(model.probability(words[:-1], words[-1])))

    def is_content(self, sentence: Sequence[int]) -> list[bool]:
        places = list(range(len(sentence)))
        while span := self._best_span([str(sentence[at]) for at in places], LEAST_CONTENT * len(sentence)):
            del places[span]
        return [at in places for at in range(len(sentence))]

    def _best_span(self, sentence: list[str], least: float) -> slice | None:
        def nlls(words: list[str], first: int) -> list[float]:
            return [self._nll(*words[max(0, at - 2) : at + 1]) for at in range(first, len(words))]

        words = [START, *sentence, END]
        each = [0.0, *nlls(words, 1)]
        best = None
        lowest = sum(each) / (len(words) - 1) - LEAST_GAIN
        for start in range(1, len(words) - 1):
            before = words[max(0, start - 2) : start]
            for stop in range(start + 1, min(start + LONGEST_SPAN, len(words) - 1) + 1):
                if len(sentence) - (stop - start) < least:
                    break
                # Only the two words after the gap get a new context.
                total = sum(each[:start] + nlls(before + words[stop : stop + 2], len(before)) + each[stop + 2 :])
                if (mean := total / (len(words) - 1 - (stop - start))) < lowest:
                    best = slice(start - 1, stop - 1)
                    lowest = mean
        return best
