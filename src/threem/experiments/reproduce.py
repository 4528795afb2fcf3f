"""`threem reproduce`: train, caption and score each run, and write the tables. Each step is kept once it is done."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threem.config import flatten
from threem.data import DataOptions, Dataset, read_data
from threem.errors import ConfigError, first_few, suggest
from threem.evaluation.plan import make_plan
from threem.evaluation.split import evaluate
from threem.experiments.record import RunRecord
from threem.experiments.results import write_results
from threem.experiments.runs import RUNS, Trial
from threem.experiments.shuffling import write_shuffled
from threem.files import StrPath
from threem.models.architectures import ARCHITECTURES
from threem.models.baselines.stepwise import NEEDS, suit_baselines
from threem.presets import make_config
from threem.runtime import Runtime
from threem.store.manifest import MANIFEST, read_manifest
from threem.training.run import train

log = logging.getLogger(__name__)

DECODING: dict[str, Any] = {"beam": 5, "strength": 1}  # the paper's: each system decodes from its own distribution
MAX_SEEDS = 100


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
    seeds: int | None = None,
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
    runtime = Runtime.choose(device, precision)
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
    trials = [Trial(name, seed) for seed in _seeds(seeds, settings) for name in names]
    dataset.rows_of("test")
    plan = make_plan(metrics, dataset, "test")
    for note in plan.notes:
        log.warning("%s", note)
    record = RunRecord(folder, dataset, trials, overwrite)
    skipped = dict[str, None]()

    def recipe(trial: Trial) -> dict[str, Any]:
        """A run that is not asked for stays as it was made."""
        if trial not in trials and record.has(trial):
            return record.recipe(trial)
        run = RUNS[trial.run]
        own = run.settings(flatten(settings or {}))
        if trial.seed is not None:
            own["training.seed"] = trial.seed
        own_preset = preset if ARCHITECTURES[run.arch].takes_presets else "small"
        chosen: dict[str, Any] = {"arch": run.arch, "preset": own_preset, "settings": own}
        make_config(**chosen)  # a slip is found before any run starts
        given = [flag for flag, value in (("features", features), ("dense_captions", dense_captions)) if value]
        return {"train": chosen, "made elsewhere": given, "after": trial.source and recipe(trial.source)}

    @cache
    def inputs(trial: Trial) -> dict[str, Any]:
        if not RUNS[trial.run].shuffled_text:
            return running
        file = folder / "models" / f"{trial.name}.dense.json.gz"
        write_shuffled(file, dataset, make_config(**recipe(trial)["train"]), runtime, dense_captions)
        return running | {"dense_captions": file}

    @cache
    def trained(trial: Trial) -> Path:
        model = folder / "models" / trial.name
        if trial in todo or not (record.has(trial) and (model / MANIFEST).exists()):
            source = trained(trial.source) if trial.source else None
            log.info("Run %s: training.", trial.name)
            asked = recipe(trial)["train"] | inputs(trial)
            skipped.update(dict.fromkeys(train(data, model, start_from=source, overwrite=overwrite, **asked).skipped))
        return model

    todo = [trial for trial in trials if not record.is_done(trial, recipe(trial))]
    if done := [trial.name for trial in trials if trial not in todo]:
        log.info("Resuming: these runs have their captions already: %s.", first_few(done, len(RUNS)))
    for trial in todo:
        model = trained(trial)
        record.captions(trial).unlink(missing_ok=True)
        record.add(trial, recipe(trial) | _as_made(model, runtime))
        captions = record.captions(trial)
        scores = evaluate(data, model, split="test", metrics="cider", output=captions, **DECODING, **inputs(trial))
        skipped |= dict.fromkeys(scores.skipped)

    with record.lock:
        record.reload()
        return Reproduction(folder, write_results(record, dataset, plan.metrics), tuple(skipped))


def _as_made(model: Path, runtime: Runtime) -> dict[str, Any]:
    config = read_manifest(model).config
    settings = config.but(decoding=config.decoding.but(**DECODING)).flat()
    return {"precision": runtime.precision, "device": runtime.device.type, "settings": settings}


def _seeds(count: int | None, settings: Mapping[str, Any] | None) -> Sequence[int | None]:
    if count is None:
        return [None]
    if not 1 <= count <= MAX_SEEDS:
        raise ConfigError(f"--seeds is how many times to train each run, from 1 to {MAX_SEEDS} (it is {count}).")
    first = make_config(settings=settings).training.seed
    return range(first, first + count)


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
