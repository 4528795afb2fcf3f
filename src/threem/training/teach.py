"""`threem teach`: a new style as an adapter of its own, so that no old style can change."""

import copy
import gc
import hashlib
import itertools
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from threem.bundle.manifest import MANIFEST, Manifest, Style, find_model
from threem.bundle.saved import Model
from threem.config import Adapter, Config
from threem.data import DataOptions, Dataset, Row, read_data
from threem.data.locate import locate_photos
from threem.dataset_features import DatasetFeatures, MadeElsewhere
from threem.engine import Engine
from threem.errors import ConfigError, DataError, ModelError, StyleError, first_few
from threem.evaluation.voice import VoiceReport, report_voice
from threem.files import StrPath, check_writable
from threem.presets import TEACHING, with_settings
from threem.runtime import Runtime
from threem.text.styles import FACTUAL, counterparts, find_style, fold_style, matching_styles
from threem.text.vocabulary import Habit
from threem.training.checkpoint import Checkpoint
from threem.training.from_words import WordFeatures
from threem.training.job import Job, as_written, provenance, word_limit
from threem.training.prompted.teaching import GuessedScenes, describe, teach_adapter, with_signature
from threem.training.run import prepare
from threem.training.team import joined
from threem.vision.features import Features
from threem.vision.photos import photos_under
from threem.vision.smolvlm import open_describer

log = logging.getLogger(__name__)

FEWEST = 10  # examples
PUSH = 1.5  # a strength
HELD_SHARE, FEWEST_HELD, MOST_HELD = 0.1, 3, 30
MOST_STAND_INS = 12  # photos, for the report on a voice from sentences alone
SAMPLES = Path(__file__).parent.parent / "samples"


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
    checkpoint, name = Checkpoint(Path(output)), " ".join(style.split())
    check_writable(checkpoint.output / MANIFEST, overwrite=True)
    source = checkpoint.source(find_model(model))
    name = _style_name(source.manifest, name)
    dataset = read_data(data, DataOptions(images, columns or {}, None, encoding)).announced()
    rows = as_written([row._replace(style=name) for row in _rows_of_style(dataset, name, from_style)])
    from_words = text_only or _has_no_photos(dataset, rows, named_folder=images is not None)
    earlier = [one for one in source.manifest.adapters if name in one.styles and not source.manifest.config.prompted]
    if any(bool(one.scene_words) != from_words for one in earlier):
        raise StyleError(
            f"The model learned {name!r} {'with photos' if from_words else 'from sentences alone'}, and can refine it "
            f"only in the same way. {'Give the photos' if from_words else 'Pass --text-only'}, or choose a new name."
        )
    learn, held = _hold_out(dataset, rows)
    config = _config(source.manifest, settings or {}, len(learn), from_words)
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

    with joined(device, precision) as (team, runtime):
        store: WordFeatures | GuessedScenes | DatasetFeatures
        if from_words:
            rows, skipped = learn + held, []
            store = GuessedScenes(rows, _engine(source, runtime)) if config.prompted else WordFeatures(rows, config)
            learn, held = store.rows[: len(learn)], store.rows[len(learn) :]
        else:
            store = DatasetFeatures(dataset, learn + held, config, runtime, MadeElsewhere())
            prepare(store, team)
            learn, held = store.usable(learn), store.usable(held)
            skipped, identity["photos"] = store.skipped, store.fingerprint()
        if not learn:
            raise DataError("None of the photos to learn from could be read.")
        manifest = _manifest(source, config, dataset, learn, store)
        if not config.prompted:
            vocabulary = open_describer(config.features).subwords
            job = Job(manifest, vocabulary, learn, [], store, identity, source.network.state_dict())
            job.run(checkpoint, overwrite, runtime, team)
        elif team.leads:  # the work is too small to share
            scenes = (
                store.scenes if isinstance(store, GuessedScenes) else describe(learn, store, _engine(source, runtime))
            )
            teach_adapter(manifest, source, learn, scenes, store, checkpoint, identity, overwrite, runtime)
        team.wait()
    log.info("Captioning the examples that were held out.")
    gc.collect()  # the network that trained, before the saved one loads beside it
    engine = Engine.load(checkpoint.output, device=device, precision=precision)
    report = report_voice(engine, store, learn, held, stand_ins=_photos_to_report_on(images) if from_words else None)
    if not report.caught:
        log.warning("The held-out captions show little of the voice. More examples, or more --epochs, would help.")
    return TeachingResult(checkpoint.output, name, len(learn), from_words, report, tuple(skipped))


def _engine(source: Model, runtime: Runtime) -> Engine:
    """On a copy, so that the language model's memory goes when the engine does."""
    network = copy.copy(source.network)
    network.place(runtime)
    return Engine(replace(source, network=network), runtime)


def _photos_to_report_on(folder: StrPath | None) -> list[Path]:
    own = list(itertools.islice(photos_under(Path(folder)), MOST_STAND_INS)) if folder else []
    return own or list(photos_under(SAMPLES))


def _style_name(source: Manifest, name: str) -> str:
    if not source.config.pretrained:
        raise ModelError(
            f"A {source.config.arch} model knows only the words and photos that it was trained on, so a few examples "
            "cannot teach it a voice. Leave out -m to teach a pretrained decoder, or add the captions to its data and "
            "run threem train again."
        )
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


def _rows_of_style(dataset: Dataset, name: str, from_style: str | None) -> list[Row]:
    """Data in one style is the new style, whatever it calls itself."""
    name = find_style(from_style, dataset.styles) if from_style else name
    chosen = dataset.styles if len(dataset.styles) == 1 else matching_styles(name, dataset.styles)
    if not chosen:
        chosen = list(counterparts(dataset.styles, [name]))
    if len(chosen) != 1:
        raise StyleError(
            f"{dataset.path} holds several styles ({first_few(dataset.styles)}). Pick one with --from-style."
        )
    return [row for row in dataset.rows if row.style == chosen[0]]


def _has_no_photos(dataset: Dataset, rows: list[Row], named_folder: bool) -> bool:
    unnamed = sum(not row.image for row in rows)
    if unnamed == len(rows):
        return True
    if unnamed:
        raise DataError(f"{unnamed:,} of {len(rows):,} captions name no photo. Mend them, or pass --text-only.")
    if any(locate_photos(dataset, rows).values()):
        return False
    if named_folder or not dataset.photos_apart:
        raise DataError(
            f"None of the photos of {dataset.path} are under {dataset.photo_folders[0]}, such as {rows[0].image}. "
            "--images names their folder, and --text-only learns from the sentences alone."
        )
    log.warning("The photos of %s are not here, so the voice is learned from its sentences alone.", dataset.format)
    return True


def _hold_out(dataset: Dataset, rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows to learn from, and a few others to report on. It never learns from what `evaluate` would score."""

    def units(rows: list[Row]) -> list[str]:
        return sorted({row.image or row.caption for row in rows}, key=lambda one: hashlib.sha256(one.encode()).digest())

    def of(*splits: str) -> list[Row]:
        return [row for row in rows if row.split in splits]

    learn, spare = (of("train") or rows, of("val")) if dataset.own_splits else (of("train", "val"), of("test"))
    if (count := len(units(learn if dataset.own_splits else rows))) < FEWEST:
        raise DataError(
            f"{count} different {'photos' if rows[0].image else 'sentences'} are too few to learn a voice from. "
            f"Give at least {FEWEST}, and 200 if you can."
        )
    if len(units(learn)) <= FEWEST_HELD:  # photos of one name in many folders all fall on one side
        learn, spare = rows, []
    most = min(max(FEWEST_HELD, round(HELD_SHARE * count)), MOST_HELD)
    chosen = set([*units(spare), *units(learn)][: max(FEWEST_HELD, min(most, len(units(spare)) or most))])
    return (
        [row for row in learn if (row.image or row.caption) not in chosen],
        [row for row in dict.fromkeys(spare + learn) if (row.image or row.caption) in chosen],
    )


def _config(source: Manifest, settings: Mapping[str, Any], examples: int, from_words: bool) -> Config:
    """Few examples need more passes. A voice needs a push, unless it learned with photos and has a beam."""
    epochs = max(1, min(14, round(70 / math.sqrt(examples))))
    start = source.config.but(training={}, model=source.config.model.but(from_words=False))
    strength = PUSH if from_words or start.decoding.beam == 1 else 1
    usual = {"epochs": epochs, "decoding.strength": strength}
    if start.prompted:  # it knows how to caption in a voice, and more passes would only make it recite the examples
        usual = {"epochs": max(1, min(4, round(15 / math.sqrt(examples)))), "decoding.strength": 1, "batch_size": 4}
    config = with_settings(start, TEACHING, usual, settings)
    fixed = ("arch", "features.", "decoding.") if source.adapters else ("arch",)
    own = ("decoding.strength", "decoding.max_words")  # a style has these for itself
    changed = [key for (key, now), was in zip(config.flat().items(), start.flat().values(), strict=True) if now != was]
    if foreign := [key for key in changed if key.startswith("model.") and key != "model.rank"]:
        raise ConfigError(f"teach has no use for {first_few(foreign)}. --text-only learns from the sentences alone.")
    if changed := [key for key in changed if key.startswith(fixed) and key not in own]:
        raise ConfigError(f"The model's other styles depend on {first_few(changed)}. Only -m base can take another.")
    if config.features.describer != start.features.describer:
        features = config.features.model_copy(update={"describer_revision": None})
        config = config.but(features=features.but(describer_revision=open_describer(features).revision))
    return config


def _manifest(source: Model, config: Config, dataset: Dataset, learn: list[Row], store: Features) -> Manifest:
    old, base, captions = source.manifest, open_describer(config.features), [row.caption for row in learn]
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
    if config.prompted:
        style = with_signature(style, captions)
    scene_words = store.usual if isinstance(store, WordFeatures) else 0
    adapter = Adapter(styles=(style.name,), rank=config.model.rank, scene_words=scene_words)
    decoding = config.decoding.model_dump() | old.config.decoding.model_dump(include={"strength", "max_words"})
    manifest = Manifest(
        config=config.but(text=old.config.text, decoding=decoding),
        styles=tuple(({one.name: one for one in old.styles} | {style.name: style}).values()),
        default_styles=tuple(dict.fromkeys([*old.handful, style.name])),
        adapters=(*old.adapters, adapter),
        pooled_width=base.width,
        grid_width=base.width,
        trained_on=provenance(dataset, learn, with_photos=isinstance(store, DatasetFeatures)),
        terms=(base.terms, *([dataset.terms] if dataset.terms else [])),
    )
    return manifest.after(old) if old.adapters else manifest
