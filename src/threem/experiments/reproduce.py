"""`threem reproduce`: train, caption and score each run, and write the tables. Each step is kept once it is done."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from threem.config import flatten
from threem.data import DataOptions, Dataset, read_data
from threem.errors import ConfigError, InputError, first_few, suggest
from threem.evaluation.plan import make_plan
from threem.evaluation.split import evaluate
from threem.experiments.results import write_results
from threem.experiments.runs import RUNS
from threem.files import StrPath, check_writable, write_file
from threem.models.architectures import ARCHITECTURES
from threem.models.baselines.stepwise import NEEDS, suit_baselines
from threem.presets import make_config
from threem.store.manifest import MANIFEST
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
    folder = Path(output)
    running: dict[str, Any] = {
        "images": images,
        "columns": columns,
        "encoding": encoding,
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
    record = _open(folder, dataset, overwrite)
    skipped = dict[str, None]()
    ready = set[str]()

    def recipe(name: str) -> dict[str, Any]:
        """A run that is not asked for stays as it was made."""
        if name not in names and _has(folder, name, record):
            return dict(record["runs"][name])
        run = RUNS[name]
        own = RUNS[name].settings(flatten(settings or {}))
        own_preset = preset if ARCHITECTURES[run.arch].takes_presets else "small"
        chosen: dict[str, Any] = {"arch": run.arch, "preset": own_preset, "settings": own}
        make_config(**chosen)  # a slip is found before any run starts
        given = [flag for flag, value in (("features", features), ("dense_captions", dense_captions)) if value]
        return {"train": chosen, "made elsewhere": given, "after": run.after and recipe(run.after)}

    def trained(name: str) -> Path:
        model = folder / "models" / name
        kept = name not in todo and _has(folder, name, record) and (model / MANIFEST).exists()
        if not (kept or name in ready):
            source = trained(after) if (after := RUNS[name].after) else None
            log.info("Run %s: training.", name)
            result = train(data, model, start_from=source, overwrite=overwrite, **recipe(name)["train"], **running)
            skipped.update(dict.fromkeys(result.skipped))
            ready.add(name)
        return model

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
        record = _open(folder, dataset, overwrite=False)
        scores = write_results(folder, [name for name in RUNS if _has(folder, name, record)], dataset, plan.metrics)
    return Reproduction(folder, scores, tuple(skipped))


def _choose(asked: list[str], dataset: Dataset, features_elsewhere: bool) -> list[str]:
    for name in asked:
        if name.lower() not in RUNS:
            raise ConfigError(f"Unknown run {name!r}. {suggest(name, RUNS)}")
    if asked:
        return [name for name in RUNS if name in map(str.lower, asked)]
    unfit = {}
    for name, run in RUNS.items():
        architecture = ARCHITECTURES[run.arch]
        if architecture.has_style_stage and not suit_baselines(dataset.styles):
            unfit[name] = NEEDS
        if features_elsewhere and not architecture.takes_features:
            unfit[name] = "needs the photos, and not --features"
    for name, reason in unfit.items():
        log.info("Leaving out %s: it %s.", name, reason)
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
