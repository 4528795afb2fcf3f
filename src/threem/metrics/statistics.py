"""Intervals and paired tests. Every score is a formula on sums over photos, so resampling is a matrix product."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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

    @classmethod
    def mean_of(cls, measures: Sequence["Measure"]) -> "Measure":
        """The mean of one metric's scores for several systems on the same photos."""

        def formula(sums: np.ndarray) -> np.ndarray:
            parts = np.split(sums, len(measures), axis=-1)
            return np.asarray(np.mean([measures[0].formula(part) for part in parts], axis=0))

        return cls(np.concatenate([each.lines for each in measures], axis=1), formula)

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
    """A paired bootstrap interval of each difference, and the larger of two tests' two-sided p.

    The bootstrap alone is too sure on a few photos. Swapping the systems photo by photo is too sure of BLEU: it gives
    both the same length, which hides how much the brevity penalty of only one of them depends on the photos drawn.
    """
    mine = _resampled(ours)
    others = _resampled(theirs)
    comparisons = {}
    for name, measure in ours.items():
        other = theirs[name]
        gaps = mine[name] - others[name]
        p = max(_swap_p(measure, other), _bootstrap_p(gaps))
        comparisons[name] = Comparison(other.value, measure.value - other.value, _middle(gaps), p)
    return comparisons


def compare_over_seeds(
    ours: Mapping[str, Sequence[Measure]], theirs: Mapping[str, Sequence[Measure]]
) -> dict[str, Comparison]:
    """The difference of two systems' means over training seeds, where both the photos and the seeds are samples.

    Each resample of the photos is moved by a draw from Student's t for the two groups of seeds. Luck with single
    photos is part of both, so it errs on the side of doubt.
    """
    comparisons = {}
    for name in ours:
        groups = (ours[name], theirs[name])
        mine, other = (Measure.mean_of(group) for group in groups)
        resampled = _resampled({"ours": mine, "theirs": other})
        variance = sum(np.var([each.value for each in group], ddof=1) / len(group) for group in groups)
        degrees = 2 * (min(map(len, groups)) - 1)
        luck = np.sqrt(variance) * np.random.default_rng(SEED).standard_t(degrees, (_CHUNK, RESAMPLES))
        gaps = (resampled["ours"] - resampled["theirs"] + luck).ravel()
        comparisons[name] = Comparison(other.value, mine.value - other.value, _middle(gaps), _bootstrap_p(gaps))
    return comparisons


def _swap_p(ours: Measure, theirs: Measure) -> float:
    random = np.random.default_rng(SEED)
    difference = abs(ours.value - theirs.value)
    gaps = theirs.lines - ours.lines
    as_large = 0
    for _ in range(RESAMPLES // _CHUNK):
        moved = random.integers(2, size=(_CHUNK, len(gaps))) @ gaps
        swapped = ours.formula(ours.lines.sum(0) + moved) - theirs.formula(theirs.lines.sum(0) - moved)
        as_large += int((np.abs(swapped) >= difference - 1e-9).sum())
    return (as_large + 1) / (RESAMPLES + 1)


def _bootstrap_p(gaps: np.ndarray) -> float:
    """Twice the share on the far side of 0. It is under 0.05 only if their middle 95% leaves 0 out."""
    beyond = min(int((gaps <= 0).sum()), int((gaps >= 0).sum()))
    return min(1.0, (2 * beyond + 1) / (len(gaps) + 1))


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
