"""`threem train`: read the data, extract what the cache lacks, build the vocabulary, and fit."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threem.config import Config
from threem.data import DataOptions, Dataset, Row, read_data
from threem.errors import ConfigError, DataError, first_few
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.features.photo_features import Features
from threem.files import StrPath, check_writable
from threem.models.architectures import architecture_of
from threem.models.baselines.stepwise import check_styles
from threem.presets import make_config
from threem.pretrained.smolvlm import open_smolvlm
from threem.store.manifest import MANIFEST, Epoch, Manifest, Style, find_model
from threem.store.saved import Model
from threem.text.vocabulary import Habit
from threem.text.words import banned_words
from threem.training.checkpoint import Checkpoint
from threem.training.distributed import DistributedContext, joined
from threem.training.from_words import WordFeatures
from threem.training.job import Job, as_written, by_style, provenance, word_limit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    path: Path
    best_epoch: int
    history: tuple[Epoch, ...]
    skipped: tuple[str, ...]  # photos that were missing or could not be read


def train(
    data: StrPath,
    output: StrPath,
    *,
    arch: str | None = None,
    preset: str = "small",
    epochs: int | None = None,
    seed: int | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    start_from: StrPath | None = None,
    images: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    style: str | None = None,
    encoding: str | None = None,
    features: StrPath | Sequence[StrPath] | None = None,
    dense_captions: StrPath | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> TrainingResult:
    """Train a model on `data` and save it in the folder `output`. Called again, it resumes."""
    checkpoint = Checkpoint(Path(output))
    source = checkpoint.source(find_model(start_from)) if start_from else None
    like = source.manifest.config if source else None
    if source and not source.manifest.architecture.trainable:
        raise ConfigError(f"train cannot start from {start_from}. threem teach adds a style to it, or refines one.")
    chosen = make_config(arch, preset, config, settings, features_elsewhere=bool(features), like=like)
    chosen = chosen.but(training=chosen.training.but(epochs=epochs, seed=seed))
    architecture = architecture_of(chosen)
    own_stage = architecture.has_style_stage and chosen.training.style_epochs
    if not (chosen.training.epochs or (start_from and (own_stage or chosen.training.self_critical_epochs))):
        raise ConfigError("training.epochs can be 0 only for the later stages of a model given by --start-from.")
    banned_words(chosen.decoding.ban)
    check_writable(checkpoint.output / MANIFEST, overwrite=True)
    dataset = read_data(data, DataOptions(images, columns or {}, style, encoding)).announced()
    learn, held = _rows_to_use(dataset, chosen)
    if architecture.has_style_stage:
        check_styles(chosen.arch, sorted({row.style for row in learn}))
    if source:
        _check_alike(chosen.flat(), source.manifest.config.flat())
    identity = {"captions": dataset.fingerprint(), "source model": source and source.fingerprint()}

    with joined(device, precision) as (context, runtime):
        store: Features
        if architecture.learns_from_text and (chosen.model.from_words or not any(row.image for row in learn)):
            pinned = chosen.features.but(describer_revision=open_smolvlm(chosen.features).revision)
            chosen = chosen.but(features=pinned, model=chosen.model.but(from_words=True))
            store = WordFeatures(learn, chosen)
            learn = store.rows
            held = []
            skipped = []
        else:
            store = DatasetFeatures(
                dataset, learn + held, chosen, runtime, PrecomputedFeatures(features, dense_captions)
            )
            checkpoint.check(store.config.flat() | identity, overwrite)  # before the long work
            prepare(store, context)
            learn = store.usable(learn)
            held = store.usable(held)
            chosen = store.config
            skipped = store.skipped
            identity["photos"] = store.fingerprint()
        if not learn:
            raise DataError("None of the training photos could be read.")
        job = _new_job(dataset, chosen, learn, held, store, chosen.flat() | identity)
        done = (_inheriting(job, source) if source else job).run(checkpoint, overwrite, runtime, context).trained_on
    assert done
    return TrainingResult(checkpoint.output, done.epoch, done.history, tuple(skipped))


def prepare(store: DatasetFeatures, context: DistributedContext) -> None:
    """Processes first extract a share each, and then find the rest cached."""
    if context.size > 1:
        store.prepare(share=slice(context.rank, None, context.size))
        context.wait()
    store.prepare()


def _rows_to_use(dataset: Dataset, config: Config) -> tuple[list[Row], list[Row]]:
    learn = dataset.rows_of("train")
    styles = {row.style for row in learn}
    if absent := sorted(set(dataset.styles) - styles):
        log.warning("These styles have no training captions, so the model will lack them: %s.", ", ".join(absent))
    held = [row for row in dataset.rows if row.split == "val" and row.style in styles]
    photos = set(list(dict.fromkeys(row.image for row in held))[: config.training.validation_photos])
    return learn, [row for row in held if row.image in photos]


def _new_job(
    dataset: Dataset, config: Config, learn: list[Row], held: list[Row], store: Features, identity: dict[str, Any]
) -> Job:
    network = architecture_of(config).network_class
    if network.copies_spelling:
        learn = as_written(learn)
    captions = [row.caption for row in learn]
    styled = by_style(learn)
    names = [name for name in dataset.styles if name in styled]
    vocabulary = network.build_vocabulary(config, captions)
    max_words = config.text.max_words or word_limit(captions, vocabulary)
    pooled_width, grid_width = network.feature_widths(config, store[learn[0].image])
    scene_words = store.usual if isinstance(store, WordFeatures) else 0
    manifest = Manifest(
        config=config.but(text=config.text.but(max_words=max_words)),
        styles=tuple(Style(name=name, captions=len(styled[name]), habit=Habit.of(styled[name])) for name in names),
        default_styles=tuple(name for name in dataset.default_styles if name in names),
        adapters=tuple(network.first_adapters(config, names, scene_words)),
        pooled_width=pooled_width,
        grid_width=grid_width,
        trained_on=provenance(dataset, learn, with_photos=not config.model.from_words),
        terms=(*network.licence_terms(config), *([dataset.terms] if dataset.terms else [])),
    )
    return Job(manifest, vocabulary, learn, [row for row in held if row.style in styled], store, identity)


def _check_alike(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    free = ("model.dropout", "text.", "training.", "decoding.")
    if other := [key for key in ours if ours[key] != theirs.get(key) and not key.startswith(free)]:
        raise ConfigError(
            f"--start-from needs a model with this run's shape and styles; it differs in {first_few(other)}."
        )


def _inheriting(job: Job, source: Model) -> Job:
    _check_alike(Model.meaning(job.manifest, ()), Model.meaning(source.manifest, ()))
    manifest = job.manifest.after(source.manifest)
    return replace(job, manifest=manifest, vocabulary=source.vocabulary, inherited=source.network.state_dict())
