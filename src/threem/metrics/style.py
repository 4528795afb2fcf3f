"""cls, and the confusion between styles: logistic regression on binary word 1- and 2-grams."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from threem.extras import require_extra
from threem.metrics.overlap import Tokens
from threem.text.styles import FACTUAL, fold_style

RIVALS = 20  # the confusion's judges see at most this many other captions for each of a style's own


def check_judge() -> None:
    require_extra("metrics", "cls", "sklearn")


class StyleJudge:
    """Fitted on `corpus`, the captions of two styles or more. It steers no training and no decoding."""

    def __init__(self, corpus: Mapping[str, Sequence[Tokens]]) -> None:
        from sklearn.feature_extraction.text import CountVectorizer

        self.styles = list(corpus)
        self._vectoriser = CountVectorizer(analyzer=_terms, binary=True, dtype=np.float64)
        self._matrix = self._vectoriser.fit_transform(itertools.chain.from_iterable(corpus.values()))
        self._labels = np.repeat(np.arange(len(corpus)), [len(captions) for captions in corpus.values()])
        self._factual = next((at for at, style in enumerate(corpus) if fold_style(style) == FACTUAL), None)
        self._judges: dict[str, tuple[np.ndarray, np.ndarray, float]] = {}

    def is_styled(self, style: str, captions: Sequence[Tokens]) -> np.ndarray:
        """A style stands against as many factual captions. With none, and for `factual`, against the other styles."""
        if style not in self._judges:
            own = self.styles.index(style)
            # The first factual captions are one for each photo, so that the two sides differ in style, not subject.
            rivals = (
                self._others(own) if self._factual in (None, own) else np.flatnonzero(self._labels == self._factual)
            )
            self._judges[style] = self._fit(own, rivals, ratio=1)
        passed = _margins(self._vectoriser.transform(captions), self._judges[style]) > 0
        return np.asarray(passed & [bool(caption) for caption in captions])

    def likeliest(self, captions: Sequence[Tokens]) -> list[str]:
        """A caption in the wrong style passes `is_styled`, so here each style stands against all the others."""
        matrix = self._vectoriser.transform(captions).tocsc()
        return [self.styles[at] for at in np.argmax([_margins(matrix, judge) for judge in self._rivalry], axis=0)]

    @cached_property
    def _rivalry(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        return [self._fit(own, self._others(own), RIVALS) for own in range(len(self.styles))]

    def _others(self, own: int) -> np.ndarray:
        return np.random.default_rng(0).permutation(np.flatnonzero(self._labels != own))

    def _fit(self, own: int, rivals: np.ndarray, ratio: int) -> tuple[np.ndarray, np.ndarray, float]:
        """The terms that the sample holds, their weights, and the intercept."""
        from sklearn.linear_model import LogisticRegression

        positives = np.flatnonzero(self._labels == own)
        negatives = rivals[: ratio * len(positives)]
        rows = np.concatenate([positives, negatives])
        terms = np.unique(self._matrix[rows].indices)
        if not len(terms):
            return terms, np.zeros(0), 0.0
        regression = LogisticRegression(solver="liblinear", class_weight="balanced", random_state=0)
        regression.fit(self._matrix[rows][:, terms], self._labels[rows] == own)
        return terms, regression.coef_[0], float(regression.intercept_[0])


def _margins(matrix: Any, judge: tuple[np.ndarray, np.ndarray, float]) -> np.ndarray:
    terms, weights, intercept = judge
    return np.asarray(matrix[:, terms] @ weights + intercept)


def _terms(tokens: Tokens) -> list[str]:
    return [*tokens, *map(" ".join, itertools.pairwise(tokens))]
