"""`threem reproduce`: train, caption and score each run, and write the tables. Each step is kept once it is done."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from threem.bundle.manifest import MANIFEST
from threem.config import VLM, flatten
from threem.data import DataOptions, Dataset, read_data
from threem.errors import ConfigError, InputError, first_few, suggest
from threem.evaluation.plan import make_plan
from threem.evaluation.scoring import score
from threem.evaluation.split import evaluate
from threem.experiments.plot import style_against_relevance
from threem.experiments.runs import MAIN, RUNS
from threem.experiments.tables import write_tables
from threem.files import StrPath, check_writable, write_file
from threem.presets import make_config
from threem.text.styles import FACTUAL, matching_styles
from threem.training.run import train

log = logging.getLogger(__name__)

BEAM = 5  # the paper's; every system decodes from its own distribution, at strength 1
RECORD = "runs.json"


@dataclass(frozen=True)
class Reproduction:
    path: Path
    scores: dict[str, dict[str, Any]]  # as in scores.json: by run, and then by style
    skipped: tuple[str, ...]  # photos that were missing or could not be read


def reproduce(
    data: StrPath,
    output: StrPath,
    *,
    runs: Iterable[str] | str = (),
    preset: str = "small",
    settings: Mapping[str, Any] | None = None,
    metrics: Iterable[str] | str | None = None,
    images: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    features: StrPath | Sequence[StrPath] | None = None,
    dense_captions: StrPath | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> Reproduction:
    """With no `runs`, all that the data allows. The tables hold every run that the folder has, whenever it was made."""
    folder, reading = Path(output), dict[str, Any](images=images, columns=columns, encoding=encoding)
    running: dict[str, Any] = reading | {
        "features": features,
        "dense_captions": dense_captions,
        "device": device,
        "precision": precision,
    }
    dataset = read_data(data, DataOptions(images, columns or {}, None, encoding)).announced()
    names = _choose([runs] if isinstance(runs, str) else list(runs), dataset, bool(features))
    dataset.rows_of("test")
    plan = make_plan(metrics, dataset, "test")
    for note in plan.notes:
        log.warning("%s", note)
    record, skipped, models = _open(folder, dataset, overwrite), dict[str, None](), dict[str, Path]()

    def recipe(name: str) -> dict[str, Any]:
        """A run that is not asked for stays as it was made."""
        if name not in names and _has(folder, name, record):
            return dict(record["runs"][name])
        run, own = RUNS[name], RUNS[name].settings(flatten(settings or {}))
        chosen: dict[str, Any] = {"arch": run.arch, "preset": "small" if run.arch == VLM else preset, "settings": own}
        make_config(**chosen)  # a slip is found before any run starts
        given = [flag for flag, value in (("features", features), ("dense_captions", dense_captions)) if value]
        return {"train": chosen, "made elsewhere": given, "after": run.after and recipe(run.after)}

    def trained(name: str) -> Path:
        model = folder / "models" / name
        if name not in models and not (name not in todo and _has(folder, name, record) and (model / MANIFEST).exists()):
            source = trained(after) if (after := RUNS[name].after) else None
            log.info("Run %s: training.", name)
            train(data, model, start_from=source, overwrite=overwrite, **recipe(name)["train"], **running)
        return models.setdefault(name, model)

    recipes = {name: recipe(name) for name in names}
    todo = [name for name in names if not _is_done(folder, name, record, recipes[name], overwrite)]
    if done := [name for name in names if name not in todo]:
        log.info("Resuming: these runs have their captions already: %s.", first_few(done, len(RUNS)))
    for name in todo:
        model = trained(name)
        (folder / f"{name}.jsonl").unlink(missing_ok=True)
        with FileLock(folder / ".lock"):  # other processes may be making other runs in this folder
            record = _open(folder, dataset, overwrite=True)
            record["runs"][name] = recipes[name]
            write_file(folder / RECORD, json.dumps(record, indent=1) + "\n")
        decoding: dict[str, Any] = {"beam": BEAM, "strength": 1, "output": folder / f"{name}.jsonl"}
        skipped |= dict.fromkeys(evaluate(data, model, split="test", metrics="cider", **decoding, **running).skipped)

    with FileLock(folder / ".lock"):
        return Reproduction(folder, _report(folder, dataset, plan.metrics, reading), tuple(skipped))


def _report(folder: Path, dataset: Dataset, metrics: Sequence[str], reading: dict[str, Any]) -> dict[str, Any]:
    """Score every run that the folder has, and write the tables and the plot."""
    record = _open(folder, dataset, overwrite=False)
    made = [name for name in RUNS if _has(folder, name, record)]
    results = {name: _scored(folder, name, MAIN in made, dataset, metrics, reading) for name in made}
    scores = {name: result["styles"] for name, result in results.items()}
    write_file(folder / "scores.json", json.dumps(scores, indent=1) + "\n")
    plot = style_against_relevance(results, dataset)
    if plot:
        write_file(folder / "style-relevance.svg", plot)
    write_tables(folder, results, dataset, has_plot=bool(plot))
    return scores


def _choose(asked: list[str], dataset: Dataset, features_elsewhere: bool) -> list[str]:
    for name in asked:
        if name.lower() not in RUNS:
            raise ConfigError(f"Unknown run {name!r}. {suggest(name, RUNS)}")
    if asked:
        return [name for name in RUNS if name in map(str.lower, asked)]
    factual = bool(matching_styles(FACTUAL, dataset.styles))
    unfit = {name: "it needs factual captions" for name, run in RUNS.items() if run.needs_factual and not factual}
    unfit |= {VLM: "it needs the photos, and not --features"} if features_elsewhere else {}
    for name, reason in unfit.items():
        log.info("Leaving out %s: %s.", name, reason)
    return [name for name in RUNS if name not in unfit]


def _open(folder: Path, dataset: Dataset, overwrite: bool) -> dict[str, Any]:
    """The folder's record of its data and of each run's recipe."""
    fresh = {"captions": dataset.fingerprint(), "runs": {}}
    if not (folder / RECORD).exists():
        for name in (RECORD, "scores.json", "tables.md", *(f"{run}.jsonl" for run in RUNS)):
            check_writable(folder / name, overwrite)
        return fresh
    try:
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        same = record["captions"] == fresh["captions"] and isinstance(record["runs"], dict)
    except (ValueError, KeyError, TypeError):
        same = False
    if not (same or overwrite):
        raise InputError(f"{folder} holds runs on other data. Choose another folder, or pass --overwrite.")
    return record if same else fresh


def _has(folder: Path, name: str, record: Mapping[str, Any]) -> bool:
    return name in record["runs"] and (folder / f"{name}.jsonl").exists()


def _is_done(folder: Path, name: str, record: Mapping[str, Any], recipe: dict[str, Any], overwrite: bool) -> bool:
    """`overwrite` replaces only a run of another recipe, so a command that has it can go on where it stopped."""
    same = _has(folder, name, record) and record["runs"][name] == json.loads(json.dumps(recipe))
    if _has(folder, name, record) and not (same or overwrite):
        raise InputError(
            f"{folder} holds a run {name} with other settings. Choose another folder, or pass --overwrite."
        )
    return same


def _scored(
    folder: Path, name: str, has_main: bool, dataset: Dataset, metrics: Sequence[str], reading: dict[str, Any]
) -> dict[str, Any]:
    """A run's scores and its paired test, made again only if the captions changed or a metric is lacking."""
    file, captions, main = folder / "scores" / f"{name}.json", folder / f"{name}.jsonl", folder / f"{MAIN}.jsonl"
    against = main if name != MAIN and has_main else None
    digest = hashlib.sha256(captions.read_bytes() + (against.read_bytes() if against else b"")).hexdigest()[:16]
    try:
        result: dict[str, Any] = json.loads(file.read_bytes())
        if result["captions"] == digest and set(metrics) <= set(result["metrics"]):
            return result
    except (OSError, ValueError, KeyError, TypeError):
        pass
    log.info("Run %s: scoring.", name)
    scores = score(captions, dataset.path, split="test", metrics=metrics, against=against, **reading)
    write_file(file, json.dumps({"captions": digest, "metrics": metrics, **scores.as_dict()}) + "\n")
    return dict(json.loads(file.read_bytes()))
