"""From the runs' captions to their scores, tables and plot."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from threem.data import Dataset
from threem.errors import first_few
from threem.evaluation.scoring import read_results, score_results
from threem.experiments.plot import style_against_relevance
from threem.experiments.runs import MAIN
from threem.experiments.tables import write_tables
from threem.files import write_file

log = logging.getLogger(__name__)


def write_results(folder: Path, runs: Sequence[str], dataset: Dataset, metrics: Sequence[str]) -> dict[str, Any]:
    """Gives what scores.json holds."""
    captions = {name: read_results(folder / f"{name}.jsonl", None) for name in runs}
    dataset = _captioned_by_all(dataset, list(captions.values()))
    results = {
        name: _scored(folder / "scores" / f"{name}.json", own, captions.get(MAIN), dataset, metrics)
        for name, own in captions.items()
    }
    scores = {name: result["styles"] for name, result in results.items()}
    write_file(folder / "scores.json", json.dumps(scores, indent=1) + "\n")
    plot = style_against_relevance(results, dataset)
    if plot:
        write_file(folder / "style-relevance.svg", plot)
    write_tables(folder, results, dataset, has_plot=bool(plot))
    return scores


def _captioned_by_all(dataset: Dataset, captions: Sequence[Dataset]) -> Dataset:
    """A test photo that could not be read leaves the split, for every run alike."""
    shared = set.intersection(*({row.image for row in each.rows} for each in captions))
    if not (lost := {row.image for row in dataset.rows_of("test")} - shared):
        return dataset
    log.warning("No run is scored on these %d test photos, which some lack: %s.", len(lost), first_few(sorted(lost)))
    return replace(dataset, rows=[row._replace(split="") if row.image in lost else row for row in dataset.rows])


def _scored(file: Path, own: Dataset, main: Dataset | None, dataset: Dataset, metrics: Sequence[str]) -> dict[str, Any]:
    """A run's scores and its paired test, made again only if the captions changed or a metric is lacking."""
    against = None if main is own else main
    digest = hashlib.sha256(" ".join(each.fingerprint() for each in (own, against, dataset) if each).encode())
    try:
        result: dict[str, Any] = json.loads(file.read_bytes())
        if result["captions"] == digest.hexdigest()[:16] and set(metrics) <= set(result["metrics"]):
            return result
    except (OSError, ValueError, KeyError, TypeError):
        pass
    log.info("Run %s: scoring.", file.stem)
    scores = score_results(own, dataset, metrics, "test", against=against, by_style=True)
    write_file(file, json.dumps({"captions": digest.hexdigest()[:16], "metrics": metrics, **scores.as_dict()}) + "\n")
    return dict(json.loads(file.read_bytes()))
