"""Intervals and paired tests. Every score is a formula on sums over photos, so resampling is a matrix product."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

RESAMPLES = 1000
SEED = 0
_CHUNK = 100


@dataclass(frozen=True)
class Measure:
    lines: np.ndarray  # (photos, statistics)
    formula: Callable[[np.ndarray], np.ndarray]  # sums (..., statistics) -> score (...)

    @classmethod
    def percent(cls, values: np.ndarray) -> "Measure":
        """The mean of one value a photo, x100."""
        return cls(np.stack([values, np.ones(len(values))], 1), lambda sums: 100 * sums[..., 0] / sums[..., 1])

    @property
    def value(self) -> float:
        return float(self.formula(self.lines.sum(0)))

    def of(self, photos: list[int]) -> "Measure":
        return Measure(self.lines[photos], self.formula)

    def pooled(self, photo: np.ndarray) -> "Measure":
        """With the lines of each photo summed. Its captions in several styles are no independent samples."""
        lines = np.zeros((photo.max() + 1, self.lines.shape[1]))
        np.add.at(lines, photo, self.lines)
        return Measure(lines, self.formula)


@dataclass(frozen=True)
class Comparison:
    other: float
    difference: float  # ours less the other's
    interval: tuple[float, float]
    p: float


def intervals(measures: Mapping[str, Measure]) -> dict[str, tuple[float, float]]:
    """95% percentile bootstrap intervals over photos."""
    return {name: _middle(scores) for name, scores in _resampled(measures).items()}


def compare(ours: Mapping[str, Measure], theirs: Mapping[str, Measure]) -> dict[str, Comparison]:
    """A paired bootstrap interval of each difference, and a two-sided p from swapping the systems photo by photo."""
    mine = _resampled(ours)
    others = _resampled(theirs)
    comparisons = {}
    for name, measure in ours.items():
        other = theirs[name]
        random = np.random.default_rng(SEED)
        as_large = 0
        difference = measure.value - other.value
        gaps = other.lines - measure.lines
        for _ in range(RESAMPLES // _CHUNK):
            moved = random.integers(2, size=(_CHUNK, len(gaps))) @ gaps
            swapped = measure.formula(measure.lines.sum(0) + moved) - other.formula(other.lines.sum(0) - moved)
            as_large += int((np.abs(swapped) >= abs(difference) - 1e-9).sum())
        p = (as_large + 1) / (RESAMPLES + 1)
        comparisons[name] = Comparison(other.value, difference, _middle(mine[name] - others[name]), p)
    return comparisons


def _resampled(measures: Mapping[str, Measure]) -> dict[str, np.ndarray]:
    """The draws depend on the number of photos alone, which is what pairs two systems' resamples."""
    scores: dict[str, list[np.ndarray]] = {name: [] for name in measures}
    for weights in _draws(max((len(measure.lines) for measure in measures.values()), default=0)):
        for name, measure in measures.items():
            scores[name].append(measure.formula(weights @ measure.lines))
    return {name: np.concatenate(parts) for name, parts in scores.items()}


def _draws(photos: int) -> Iterator[np.ndarray]:
    random = np.random.default_rng(SEED)
    for _ in range(RESAMPLES // _CHUNK if photos else 0):
        picks = random.integers(photos, size=(_CHUNK, photos))
        yield np.stack([np.bincount(row, minlength=photos) for row in picks]).astype(float)


def _middle(scores: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)
