"""`threem train`: read the data, extract what the cache lacks, build the vocabulary, and fit."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import filelock
import numpy as np
import torch

from threem.bundle.manifest import MANIFEST, Epoch, Manifest, Provenance, Style
from threem.bundle.saved import Model
from threem.captioner import Captioner
from threem.config import Config, make_config
from threem.data import DataOptions, Dataset, Row, read_data
from threem.dataset_features import DatasetFeatures, MadeElsewhere
from threem.decoding.whole_words import banned_words
from threem.errors import DataError, InputError
from threem.evaluation.split import caption_rows
from threem.files import StrPath, check_writable
from threem.metrics.overlap import cider_d
from threem.metrics.ptb import tokenise
from threem.runtime import Runtime
from threem.text.vocabulary import Habit, Vocabulary, caption_words
from threem.training.batches import Batches
from threem.training.checkpoint import Checkpoint
from threem.training.loop import fit

log = logging.getLogger(__name__)

CALIBRATION_PHOTOS = 256
# On fewer validation photos, CIDEr-D is so noisy that a half-trained epoch can win by luck.
STEADY_VALIDATION = 100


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
    chosen = make_config(arch, preset, config, settings, features_elsewhere=bool(features))
    chosen = chosen.but(training=chosen.training.but(epochs=epochs, seed=seed))
    banned_words(chosen.decoding.ban)
    runtime, checkpoint = Runtime.choose(device, precision), Checkpoint(Path(output))
    check_writable(checkpoint.output / MANIFEST, overwrite=True)
    dataset = read_data(data, DataOptions(images, columns or {}, style, encoding)).announced()
    rows = _rows_to_use(dataset, chosen)
    store = DatasetFeatures(dataset, rows, chosen, runtime, MadeElsewhere(features, dense_captions))
    identity = store.config.flat() | {"captions": dataset.fingerprint()}
    checkpoint.check(identity, overwrite)  # before the long work

    store.prepare()
    usable = set(store.images)
    learn, held = ([row for row in rows if row.split == split and row.image in usable] for split in ("train", "val"))
    if not learn:
        raise DataError("None of the training photos could be read.")
    with _locked(checkpoint.output), torch.random.fork_rng(devices=[]):
        checkpoint.claim(identity | {"photos": store.fingerprint()}, overwrite)
        torch.manual_seed(chosen.training.seed)
        manifest = _fit(_new_model(dataset, learn, store), learn, held, store, runtime, checkpoint)
    provenance = manifest.trained_on
    return TrainingResult(checkpoint.output, provenance.epoch, provenance.history, tuple(store.skipped))


def _rows_to_use(dataset: Dataset, config: Config) -> list[Row]:
    learn = dataset.rows_of("train")
    styles = {row.style for row in learn}
    if absent := sorted(set(dataset.styles) - styles):
        log.warning("These styles have no training captions, so the model will lack them: %s.", ", ".join(absent))
    held = [row for row in dataset.rows if row.split == "val" and row.style in styles]
    photos = set(list(dict.fromkeys(row.image for row in held))[: config.training.validation_photos])
    return learn + [row for row in held if row.image in photos]


def _new_model(dataset: Dataset, rows: list[Row], store: DatasetFeatures) -> Model:
    text = store.config.text
    vocabulary = Vocabulary.build((row.caption for row in rows), text.min_count, text.coverage)
    if not vocabulary.words:
        raise DataError(f"No word occurs {text.min_count} times in the training captions. Lower text.min_count.")
    usual_length = int(np.quantile([len(caption_words(row.caption)) for row in rows], 0.995, method="higher"))
    by_style = defaultdict(list)
    for row in rows:
        by_style[row.style].append(row.caption)
    sample = store[rows[0].image]
    manifest = Manifest(
        config=store.config.but(text=text.but(max_words=text.max_words or min(max(24, usual_length), 500))),
        styles=tuple(
            Style(name=name, captions=len(by_style[name]), habit=Habit.of(by_style[name]))
            for name in dataset.styles
            if name in by_style
        ),
        pooled_width=len(sample.pooled),
        grid_width=sample.grid.shape[1],
        trained_on=Provenance(
            data=dataset.path.resolve().name,
            format=dataset.format,
            photos=len({row.image for row in rows}),
            captions=len(rows),
            fingerprint=dataset.fingerprint(),
        ),
        terms=(dataset.terms,) if dataset.terms else (),
    )
    return Model.untrained(manifest, vocabulary)


def _fit(
    model: Model, learn: list[Row], held: list[Row], store: DatasetFeatures, runtime: Runtime, checkpoint: Checkpoint
) -> Manifest:
    config, captioner = model.manifest.config.training, Captioner(model, runtime)
    batches = Batches(learn, store, model, runtime.device)
    model.network.calibrate(batches.inputs(batches.images[:: 1 + len(batches.images) // CALIBRATION_PHOTOS]))
    held = [row for row in held if row.style in captioner.styles]
    held_photos = len({row.image for row in held})
    log.info(
        "Training %s (%.1fM parameters, %d words, %d styles) on %d captions of %d photos; validating on %d photos.",
        *(model.manifest.config.arch, sum(p.numel() for p in model.network.parameters()) / 1e6),
        *(len(model.vocabulary.words), len(captioner.styles), len(learn), len(batches.images), held_photos),
    )
    settle = 0 if held_photos >= STEADY_VALIDATION else (config.epochs + 1) // 2 + 1
    return fit(model, batches, checkpoint, lambda: _validate(captioner, store, held), settle)


def _validate(captioner: Captioner, store: DatasetFeatures, rows: list[Row]) -> float | None:
    """CIDEr-D, as the mean over the styles that have two photos or more."""
    options = captioner.decoding(beam=captioner.manifest.config.training.validation_beam, n=1, sample=False, strength=1)
    references: defaultdict[str, defaultdict[str | None, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        references[row.style][row.image].append(tokenise(row.caption))
    written = {(one.style, one.image): tokenise(one.text) for one in caption_rows(captioner, store, rows, options)}
    scores = [
        100 * cider_d([written[style, image] for image in photos], list(photos.values())).mean()
        for style, photos in references.items()
        if len(photos) > 1
    ]
    return fmean(scores) if scores else None


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    output.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(output / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is training in {output}.") from None
    with lock:
        yield
