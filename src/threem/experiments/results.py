"""From the runs' captions to their scores, tables and plot."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from threem.config import DESCRIBER
from threem.data import Dataset
from threem.errors import first_few
from threem.evaluation.records import Scores
from threem.evaluation.scoring import read_results, score_results
from threem.experiments.claims import claims
from threem.experiments.plot import style_against_relevance
from threem.experiments.record import RunRecord
from threem.experiments.runs import MAIN, Trial
from threem.experiments.seeds import over_seeds
from threem.experiments.tables import write_tables
from threem.files import write_file
from threem.presets import make_config

log = logging.getLogger(__name__)

METHOD = "2"  # raise it when the same captions would get other figures, so that kept scores are made again


def write_results(record: RunRecord, dataset: Dataset, metrics: Sequence[str]) -> dict[str, Any]:
    """Gives what scores.json holds."""
    folder = record.folder
    runs = record.finished()
    captions = {trial: read_results(record.captions(trial), None) for trials in runs.values() for trial in trials}
    dataset = _captioned_by_all(dataset, list(captions.values()))

    @cache
    def scored(trial: Trial) -> Scores:
        log.info("Run %s: scoring.", trial.name)
        return score_results(captions[trial], dataset, metrics, "test", by_style=True)

    results = {}
    for run, own in runs.items():
        main = [] if run == MAIN else runs.get(MAIN, [])
        file = folder / "scores" / f"{run}.json"
        fingerprints = [METHOD, dataset.fingerprint(), *(captions[trial].fingerprint() for trial in own + main)]
        digest = hashlib.sha256(" ".join(fingerprints).encode()).hexdigest()[:16]
        if not _is_current(file, digest, metrics):
            result = _result([scored(trial) for trial in own], [scored(trial) for trial in main])
            write_file(file, json.dumps({"captions": digest, "metrics": metrics, **result}) + "\n")
        results[run] = json.loads(file.read_bytes())

    scores = {name: result["styles"] for name, result in results.items()}
    write_file(folder / "scores.json", json.dumps(scores, indent=1) + "\n")
    plot = style_against_relevance(results, dataset)
    if plot:
        write_file(folder / "style-relevance.svg", plot)
    first_captions = {run: captions[trials[0]] for run, trials in runs.items()}
    verdicts = claims(results, first_captions, one_tower=_has_one_tower(record, runs.get(MAIN, [])))
    write_tables(folder, results, verdicts, dataset, has_plot=bool(plot))
    return scores


def _captioned_by_all(dataset: Dataset, captions: Sequence[Dataset]) -> Dataset:
    """A test photo that could not be read leaves the split, for every run alike."""
    shared = set.intersection(*({row.image for row in each.rows} for each in captions))
    if not (lost := {row.image for row in dataset.rows_of("test")} - shared):
        return dataset
    log.warning("No run is scored on these %d test photos, which some lack: %s.", len(lost), first_few(sorted(lost)))
    return replace(dataset, rows=[row._replace(split="") if row.image in lost else row for row in dataset.rows])


def _is_current(file: Path, digest: str, metrics: Sequence[str]) -> bool:
    try:
        result = json.loads(file.read_bytes())
        return result["captions"] == digest and set(metrics) <= set(result["metrics"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _result(own: Sequence[Scores], main: Sequence[Scores]) -> dict[str, Any]:
    """A run's scores over its seeds, and its paired tests against the main run's."""
    styles = {
        style: over_seeds([each.styles[style] for each in own], [each.styles[style] for each in main])
        for style in own[0].styles
    }
    overall = over_seeds([each.overall for each in own], [each.overall for each in main])
    about = {"signature": own[0].signature, "notes": own[0].notes, "seeds": len(own)}
    return {"styles": styles, "overall": overall, **about}


def _has_one_tower(record: RunRecord, trials: Sequence[Trial]) -> bool:
    """Whether the visual branch reads the very tokens that dense captions are written from."""
    recipes = [record.recipe(trial) for trial in trials]
    return any(
        make_config(**recipe["train"]).features.backbone == DESCRIBER and "features" not in recipe["made elsewhere"]
        for recipe in recipes
    )
