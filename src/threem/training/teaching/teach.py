"""The steps of teaching, whatever the architecture."""

import gc
import itertools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threem.config import Adapter, Config
from threem.data import DataOptions, Dataset, Row, read_data
from threem.errors import ConfigError, DataError, ModelError, StyleError, first_few
from threem.evaluation.voice import VoiceReport, report_voice
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.features.photo_features import Features
from threem.files import StrPath, check_writable
from threem.models.architectures import LORA_TRAINING
from threem.photos.names import photos_under
from threem.presets import with_settings
from threem.pretrained.smolvlm import open_smolvlm
from threem.store.manifest import MANIFEST, Manifest, Style, find_model
from threem.store.saved import Model
from threem.text.styles import FACTUAL, find_style, fold_style, matching_styles
from threem.text.vocabulary import Habit
from threem.training.checkpoint import Checkpoint
from threem.training.distributed import joined
from threem.training.from_words import WordFeatures
from threem.training.job import Job, as_written, provenance, word_limit
from threem.training.run import prepare
from threem.training.teaching.base import Teacher
from threem.training.teaching.examples import has_no_photos, hold_out, rows_of_style
from threem.training.teaching.prompted import PromptedTeacher
from threem.training.teaching.vlm import VlmTeacher
from threem.writers.local import load_local

log = logging.getLogger(__name__)

TEACHERS: dict[str, type[Teacher]] = {"vlm": VlmTeacher, "prompted": PromptedTeacher}  # by architecture
TEACHING = LORA_TRAINING | {"rank": 8, "batch_size": 8, "min_steps": 1, "learning_rate": 1e-3}
MAX_REPORT_PHOTOS = 12  # photos, for the report on a voice from sentences alone
SAMPLES = Path(__file__).parents[2] / "samples"


@dataclass(frozen=True)
class TeachingResult:
    path: Path
    style: str
    examples: int  # that it learned from
    text_only: bool  # it learned from sentences alone
    report: VoiceReport  # on the examples that were held out
    skipped: tuple[str, ...]  # photos that were missing or could not be read


def teach(
    data: StrPath,
    output: StrPath,
    *,
    style: str,
    model: StrPath | None = None,
    from_style: str | None = None,
    text_only: bool = False,
    epochs: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    images: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> TeachingResult:
    """Save in the folder `output` a copy of `model` that also speaks `style`. Called again, it resumes."""
    checkpoint = Checkpoint(Path(output))
    check_writable(checkpoint.output / MANIFEST, overwrite=True)
    source = checkpoint.source(find_model(model))
    teacher = _teacher_for(source)
    name = _style_name(source.manifest, " ".join(style.split()))
    dataset = read_data(data, DataOptions(images, columns or {}, None, encoding)).announced()
    rows = as_written([row._replace(style=name) for row in rows_of_style(dataset, name, from_style)])
    from_words = text_only or has_no_photos(dataset, rows, named_folder=images is not None)
    teacher.check_style(name, from_words)
    learn, held = hold_out(dataset, rows)
    config = _config(source.manifest, teacher.defaults(len(learn), from_words), settings or {})
    config = config.but(training=config.training.but(epochs=epochs, seed=seed))
    if not config.training.epochs:
        raise ConfigError("training.epochs must be at least 1.")
    identity = config.flat() | {
        "captions": dataset.fingerprint(),
        "style": name,
        "from style": from_style,
        "source model": source.fingerprint(),
    }
    identity["text only"] = from_words
    checkpoint.check(identity, overwrite)  # before the long work

    with joined(device, precision) as (context, runtime):
        features: Features
        skipped: list[str] = []
        if from_words:
            features = teacher.text_features(learn + held, config, runtime)
            held = features.rows[len(learn) :]
            learn = features.rows[: len(learn)]
        else:
            features = DatasetFeatures(dataset, learn + held, config, runtime, PrecomputedFeatures())
            prepare(features, context)
            learn = features.usable(learn)
            held = features.usable(held)
            skipped = features.skipped
            identity["photos"] = features.fingerprint()
        if not learn:
            raise DataError("None of the photos to learn from could be read.")
        manifest = _manifest(teacher, config, dataset, learn, features)
        job = Job(
            manifest, open_smolvlm(config.features).subwords, learn, [], features, identity, source.network.state_dict()
        )
        teacher.train(job, checkpoint, overwrite, runtime, context)
        context.wait()
    log.info("Captioning the examples that were held out.")
    gc.collect()  # the network that trained, before the saved one loads beside it
    writer = load_local(checkpoint.output, device, precision)
    report_photos = _photos_to_report_on(images) if from_words else None
    report = report_voice(writer, features, learn, held, report_photos=report_photos)
    if not report.caught:
        log.warning("The held-out captions show little of the voice. More examples, or more --epochs, would help.")
    return TeachingResult(checkpoint.output, name, len(learn), from_words, report, tuple(skipped))


def _teacher_for(source: Model) -> Teacher:
    arch = source.manifest.config.arch
    if arch not in TEACHERS:
        raise ModelError(
            f"A {arch} model knows only the words and photos that it was trained on, so a few examples "
            "cannot teach it a voice. Leave out -m to teach a pretrained decoder, or add the captions to its data and "
            "run threem train again."
        )
    return TEACHERS[arch](source)


def _photos_to_report_on(folder: StrPath | None) -> list[Path]:
    own = list(itertools.islice(photos_under(Path(folder)), MAX_REPORT_PHOTOS)) if folder else []
    return own or list(photos_under(SAMPLES))


def _style_name(source: Manifest, name: str) -> str:
    if not fold_style(name):
        raise StyleError("--style needs a name for the new style.")
    if fold_style(name) == FACTUAL:
        raise StyleError(
            "'factual' is the name of the neutral style, which others are pushed away from. Choose another."
        )
    taken = matching_styles(name, source.style_names)
    if taken:
        log.info(
            "The model has the style %r already, so the examples refine it, with its strength and damping reset.",
            find_style(name, source.style_names),
        )
    return taken[0] if taken else name


def _config(source: Manifest, defaults: Mapping[str, Any], settings: Mapping[str, Any]) -> Config:
    start = source.config.but(training={}, model=source.config.model.but(from_words=False))
    config = with_settings(start, TEACHING, defaults, settings)
    fixed = ("arch", "features.", "decoding.") if source.adapters else ("arch",)
    own = ("decoding.strength", "decoding.max_words")  # a style has these for itself
    changed = [key for (key, now), was in zip(config.flat().items(), start.flat().values(), strict=True) if now != was]
    if foreign := [key for key in changed if key.startswith("model.") and key != "model.rank"]:
        raise ConfigError(f"teach has no use for {first_few(foreign)}. --text-only learns from the sentences alone.")
    if changed := [key for key in changed if key.startswith(fixed) and key not in own]:
        raise ConfigError(f"The model's other styles depend on {first_few(changed)}. Only -m base can take another.")
    if config.features.describer != start.features.describer:
        features = config.features.model_copy(update={"describer_revision": None})
        config = config.but(features=features.but(describer_revision=open_smolvlm(features).revision))
    return config


def _manifest(teacher: Teacher, config: Config, dataset: Dataset, learn: list[Row], store: Features) -> Manifest:
    old = teacher.source.manifest
    base = open_smolvlm(config.features)
    captions = [row.caption for row in learn]
    limits = (
        (config.decoding.max_words, old.config.decoding.max_words),
        (config.text.max_words, old.config.text.max_words),
    )
    asked = next((now for now, before in limits if now != before), None)
    style = Style(
        name=learn[0].style,
        captions=len(learn),
        habit=Habit.of(captions),
        strength=config.decoding.strength,
        max_words=asked or word_limit(captions, base.subwords),
    )
    style = teacher.finish_style(style, captions)
    scene_words = store.usual if isinstance(store, WordFeatures) else 0
    adapter = Adapter(styles=(style.name,), rank=config.model.rank, scene_words=scene_words)
    decoding = config.decoding.model_dump() | old.config.decoding.model_dump(include={"strength", "max_words"})
    manifest = Manifest(
        config=config.but(text=old.config.text, decoding=decoding),
        styles=tuple(({one.name: one for one in old.styles} | {style.name: style}).values()),
        default_styles=tuple(dict.fromkeys([*old.styles_by_default, style.name])),
        adapters=(*old.adapters, adapter),
        pooled_width=base.width,
        grid_width=base.width,
        trained_on=provenance(dataset, learn, with_photos=isinstance(store, DatasetFeatures)),
        terms=(base.terms, *([dataset.terms] if dataset.terms else [])),
    )
    return manifest.after(old) if old.adapters else manifest
