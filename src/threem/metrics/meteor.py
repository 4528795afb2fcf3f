"""METEOR 1.5, through its official jar."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from threem.errors import SetupError, ThreemError
from threem.metrics.java import find_java, official_folder, run_java
from threem.metrics.overlap import References, Tokens
from threem.metrics.statistics import Measure

JAVA_VERSIONS = range(8, 100)
# The jar aligns each caption and counts. Its closing formula stands here too, so that the counts can be resampled;
# these are its English parameters, and the weights of exact, stem, synonym and paraphrase matches.
ALPHA = 0.85
BETA = 0.2
GAMMA = 0.6
DELTA = 0.75
STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
COUNTS = 23


def check_meteor() -> tuple[Path, Path]:
    jar = official_folder("meteor") / "meteor-1.5.jar"
    java = find_java(JAVA_VERSIONS)
    if java is None:
        raise SetupError("METEOR is not set up: there is no Java. Run: threem setup meteor")
    return java, jar


def meteor(results: Sequence[Tokens], references: References) -> Measure:
    java, jar = check_meteor()
    requests = [
        " ||| ".join(["SCORE", *map(_field, truths), _field(result)]) + "\n"
        for result, truths in zip(results, references, strict=True)
    ]
    said = run_java("METEOR", java, ["-Xmx2G", "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm"], "".join(requests))
    answers = [line.split() for line in said.splitlines() if line[:1].isdigit()]
    if len(answers) != len(requests) or any(len(answer) != COUNTS for answer in answers):
        raise ThreemError(f"The METEOR jar gave {len(answers)} answers for {len(requests)} captions.")
    lines = np.array(answers, dtype=float)
    # A caption that is matched whole, in one piece, adds no chunk to the corpus.
    lines[(lines[:, 21] == lines[:, 0]) & (lines[:, 22] == lines[:, 1]) & (lines[:, 20] == 1), 20] = 0
    return Measure(lines, _score)


def _field(tokens: Tokens) -> str:
    """Three bars separate the jar's fields, and a field with nothing in it would be left out."""
    return " ".join(tokens).replace("|||", " | | | ") or " "


def _score(sums: np.ndarray) -> np.ndarray:
    """A line holds pairs of (result, reference): lengths, function words, then for each stage the matched content
    and function words. Then come the chunks, and the pair of matched words."""
    lengths = sums[..., 0:2]
    function = sums[..., 2:4]
    stages = sums[..., 4:20].reshape(*sums.shape[:-1], 4, 2, 2)
    matched = np.einsum("...skp,s,k->...p", stages, STAGE_WEIGHTS, [DELTA, 1 - DELTA])
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = np.moveaxis(matched / (DELTA * (lengths - function) + (1 - DELTA) * function), -1, 0)
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = sums[..., 20] / sums[..., 21:23].mean(-1)
        return np.asarray(100 * np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA)))
