"""Reading data at ten times the usual size. A ratio of ten or less means that it grows no faster than the input."""

import csv
import json
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import THREEM, Result, Usage, process, sentences

from threem.runtime import Runtime

USUAL = 187_000  # the training rows of PERSONALITY-CAPTIONS


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    for suffix in ("json", "csv"):
        small, large = (reading(rows, suffix) for rows in (USUAL, 10 * USUAL))
        yield from compared(f"`threem data` on {10 * USUAL:,} rows of {suffix.upper()}", large, small)


def compared(work: str, large: Usage, small: Usage) -> list[Result]:
    units = zip(large, small, (work, f"{work}: peak memory"), ("s", "GB"), strict=True)
    return [
        Result(name, ours, "a tenth of that", theirs, unit, f"{ours / theirs:.1f}x")
        for ours, theirs, name, unit in units
    ]


def write_rows(path: Path, count: int) -> None:
    texts = sentences(20_000)
    rows = ((f"{at:032x}", f"Trait {at % 215}", f"{texts[at % len(texts)]} {at % 997}") for at in range(count))
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(("image", "style", "caption"))
            csv.writer(file).writerows((f"photos/{name}.jpg", *rest) for name, *rest in rows)
        else:
            for at, row in enumerate(rows):
                file.write(
                    "[,"[at > 0] + json.dumps(dict(zip(("image_hash", "personality", "comment"), row, strict=True)))
                )
            file.write("]")


def reading(rows: int, suffix: str) -> Usage:
    with tempfile.TemporaryDirectory() as scratch:
        write_rows(path := Path(scratch, f"train.{suffix}"), rows)
        return process(*THREEM, "data", path)
