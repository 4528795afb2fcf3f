"""How varied a set of captions is. A model that games the style judge shows here."""

from collections import Counter
from collections.abc import Sequence

from threem.metrics.overlap import Tokens

ENDINGS, ENDING_WORDS = 5, 3


def commonest_endings(captions: Sequence[Tokens]) -> list[tuple[str, int]]:
    return Counter(" ".join(caption[-ENDING_WORDS:]) for caption in captions).most_common(ENDINGS)


def variety(captions: Sequence[Tokens]) -> dict[str, float]:
    """These describe the set as a whole and change with its size, so a bootstrap cannot give them an interval."""
    return {
        "unique_words": len({word for caption in captions for word in caption}),
        "distinct": 100 * len(set(map(tuple, captions))) / len(captions),
        "top_endings": 100 * sum(count for _, count in commonest_endings(captions)) / len(captions),
    }
