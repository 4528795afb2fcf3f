"""How strongly a line's words mark its voice. `--strength` prefers lines by it."""

import math
from collections import Counter
from functools import cache
from statistics import fmean

from threem.album import words_of
from threem.lines.library import Library
from threem.store.manifest import LIBRARY_VOICES

SMOOTHING = 5  # uses that every word is given in every voice


def markedness(library: Library, line: str, voice: str) -> float:
    """The mean over its words of the log-ratio of their rate in this voice to their rate in all."""
    counts = _word_counts(library)
    ratios = []
    for word in words_of(line):
        uses = {name: counts[name][word] + SMOOTHING for name in counts}
        ratios.append(math.log(uses[voice] / fmean(uses.values())))
    return fmean(ratios)


@cache
def _word_counts(library: Library) -> dict[str, Counter[str]]:
    scenes = library.scenes.values()
    texts = {voice: " ".join(line for scene in scenes for line in scene.lines(voice)) for voice in LIBRARY_VOICES}
    return {voice: Counter(words_of(text)) for voice, text in texts.items()}
