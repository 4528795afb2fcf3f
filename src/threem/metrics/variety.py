"""How varied a set of captions is. A model that games the style judge shows here."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from threem.metrics.overlap import Tokens
from threem.metrics.statistics import RESAMPLES, SEED

ENDINGS = 5
ENDING_WORDS = 3


def commonest_endings(captions: Sequence[Tokens]) -> list[tuple[str, int]]:
    return Counter(" ".join(caption[-ENDING_WORDS:]) for caption in captions).most_common(ENDINGS)


def variety(captions: Sequence[Tokens]) -> dict[str, float]:
    """These describe the set as a whole and change with its size, so a bootstrap cannot give them an interval."""
    return {
        "unique_words": len({word for caption in captions for word in caption}),
        "distinct": 100 * len(set(map(tuple, captions))) / len(captions),
        "top_endings": 100 * sum(count for _, count in commonest_endings(captions)) / len(captions),
    }


def fewer_words_p(ours: Sequence[set[str]], theirs: Sequence[set[str]]) -> float:
    """A two-sided p for the difference in unique words, from swapping each photo's words between two systems."""
    words = sorted(set().union(*ours, *theirs))
    mine, others = (
        np.array([[word in photo for word in words] for photo in each], np.float32) for each in (ours, theirs)
    )
    swaps = np.random.default_rng(SEED).integers(2, size=(1 + RESAMPLES, len(ours))).astype(np.float32)
    swaps[0] = 0
    moved = swaps @ (others - mine)
    gaps = np.abs((mine.sum(0) + moved > 0).sum(1) - (others.sum(0) - moved > 0).sum(1))
    return float((gaps >= gaps[0]).mean())
