"""SPICE 1.0, through its official jar and Stanford CoreNLP 3.6.0."""

import json
import os
import platform
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from threem.errors import SetupError
from threem.metrics.java import find_java, official_folder, run_java, tools_folder
from threem.metrics.overlap import References, Tokens
from threem.metrics.statistics import Measure

JAVA_VERSIONS = range(8, 12)  # later ones drop the script engine and the reflection that the jar relies on
# File name: Maven coordinates and SHA-256.
CORENLP = {
    "stanford-corenlp-3.6.0.jar": (
        "edu.stanford.nlp:stanford-corenlp:3.6.0",
        "d341d5863276f55782c5ef73212222d6b3b48e02ae1951ab6de7618d28b12742",
    ),
    "stanford-corenlp-3.6.0-models.jar": (
        "edu.stanford.nlp:stanford-corenlp:3.6.0:jar:models",
        "d285157bd7887ee3018094b5dbae092e49088b023361ccdb550ee1daf9b2c9bd",
    ),
}
LONGEST_KEY = 500  # bytes; the jar's cache of parses fails on a longer caption


def check_spice() -> tuple[Path, list[Path]]:
    folder = official_folder("spice")
    corenlp = [tools_folder() / name for name in CORENLP]
    java = find_java(JAVA_VERSIONS) if all(jar.is_file() for jar in corenlp) else None
    if java is None:
        raise SetupError("SPICE is not set up: it needs CoreNLP 3.6.0 and Java 8 to 11. Run: threem setup spice")
    return java, [folder / "spice-1.0.jar", *corenlp, folder / "lib" / "*"]


def spice(results: Sequence[Tokens], references: References) -> Measure:
    java, jars = check_spice()
    scores = np.zeros(len(results))
    items = {
        index: (" ".join(result), [" ".join(truth) for truth in truths if truth])
        for index, (result, truths) in enumerate(zip(results, references, strict=True))
        if result and any(truths)
    }
    if not items:
        return Measure.percent(scores)
    arguments: list[str | Path] = ["-Xmx8G", "-cp", os.pathsep.join(map(str, jars)), "edu.anu.spice.SpiceScorer"]
    longest = max(len(text.encode()) for test, truths in items.values() for text in (test, *truths))
    with tempfile.TemporaryDirectory() as scratch:
        given = Path(scratch, "captions.json")
        answer = Path(scratch, "scores.json")
        given.write_text(json.dumps([{"image_id": at, "test": a, "refs": b} for at, (a, b) in items.items()]))
        arguments += [given, "-out", answer, "-silent"]
        if longest <= LONGEST_KEY and _can_cache():
            (parses := tools_folder() / "spice-parses").mkdir(exist_ok=True)
            arguments += ["-cache", parses]
        run_java("SPICE", java, arguments)
        for item in json.loads(answer.read_text(encoding="utf-8")):
            scores[item["image_id"]] = float(item["scores"]["All"]["f"] or 0)
    return Measure.percent(np.nan_to_num(scores))


def _can_cache() -> bool:
    """The jar's cache is native code. On Windows it would take its whole 105 GB at once."""
    return platform.machine().lower() in ("x86_64", "amd64") and platform.system() != "Windows"
