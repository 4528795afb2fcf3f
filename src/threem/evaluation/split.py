"""`threem evaluate`: caption a split with a model, and score it style by style."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from threem import progress
from threem.bundle.manifest import BUNDLED, find_model, model_name
from threem.config import DecodingConfig
from threem.data import DataOptions, Dataset, Row, read_data
from threem.data.records import ALL, split_name
from threem.dataset_features import DatasetFeatures, MadeElsewhere
from threem.engine import Caption, Engine
from threem.errors import ConfigError, StyleError, first_few
from threem.evaluation.matching import references_of
from threem.evaluation.measuring import measure
from threem.evaluation.plan import make_plan
from threem.evaluation.records import Item, Scores
from threem.evaluation.report import write_report
from threem.files import StrPath, check_writable, write_file
from threem.request import Request
from threem.text.styles import FACTUAL, counterparts, matching_styles
from threem.vision.features import Features

log = logging.getLogger(__name__)

PHOTOS = {"cpu": 32, "cuda": 200}  # decoded at once


def evaluate(
    data: StrPath,
    model: StrPath | None = None,
    *,
    split: str | None = None,
    metrics: Iterable[str] | str | None = None,
    styles: Iterable[str] | str = (),
    output: StrPath | None = None,
    report: StrPath | None = None,
    images: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    features: StrPath | Sequence[StrPath] | None = None,
    dense_captions: StrPath | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    **decoding: Any,
) -> Scores:
    """`split` is `test` by default; for a bundled model on data that names no splits, it is `all`."""
    for path in filter(None, (output, report)):
        check_writable(Path(path), overwrite)
    if output and (Path(output).suffix.lower() in (".csv", ".xlsx") or Path(output) in (Path(report or ""), Path("-"))):
        raise ConfigError(
            f"The captions are written as JSON, so {output} cannot take them. Name a .jsonl or .json file."
        )
    folder = find_model(model)
    engine = Engine.load(folder, device=device, precision=precision)
    options = engine.decoding(**decoding)
    if options.n > 1:
        raise ConfigError("A photo is scored on one caption in each style, so n must be 1.")
    dataset = read_data(data, DataOptions(images, columns or {}, None, encoding)).announced()
    dataset = dataset.for_styles(engine.find_styles(styles) if styles else engine.styles)
    split = split_name(split or (ALL if folder.parent == BUNDLED and not dataset.own_splits else "test"))
    plan = make_plan(metrics, dataset, split)
    rows, names = _in_styles(dataset, dataset.rows_of(split), engine, styles)
    if split != ALL and not dataset.own_splits:
        log.info(
            "The data names no splits, so this is the %s split that training makes. --split all scores all.", split
        )

    store = DatasetFeatures(
        dataset, rows, engine.manifest.config, engine.runtime, MadeElsewhere(features, dense_captions)
    )
    store.prepare()
    references = references_of(dataset, store.usable(rows))
    wanted = [Row(image, "", names[style]) for image, style in references]
    written = {(one.image, one.style): one for one in caption_rows(engine, store, wanted, options, "Captioning")}
    if output:  # before the scoring, which can be long and can fail
        lines = [json.dumps(one.as_record()) for one in written.values()]
        as_array = Path(output).suffix.lower() == ".json"
        write_file(Path(output), "[\n" + ",\n".join(lines) + "\n]\n" if as_array else "\n".join(lines) + "\n")
    items = [
        Item(image, style, written[image, names[style]].text, texts) for (image, style), texts in references.items()
    ]
    scores = measure(items, plan, by_style=True)
    signature = f"{scores.signature}|{_decoding_signature(engine, options, names.values())}"
    scores = replace(scores, signature=signature, skipped=tuple(store.skipped))
    if report:
        write_report(Path(report), model_name(folder), scores, dataset, engine.manifest.trained_on)
    return scores


def caption_rows(
    engine: Engine, store: Features, rows: Iterable[Row], options: DecodingConfig, task: str | None = None
) -> Iterator[Caption]:
    """One caption for each photo in each style that it has rows in."""
    styles: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        styles[row.image][row.style] = None
    images, size = list(styles), PHOTOS.get(engine.runtime.device.type, PHOTOS["cpu"])
    for start in range(0, len(images), size):
        batch = images[start : start + size]
        requests = [Request(at, style) for at, image in enumerate(batch) for style in styles[image]]
        for best, *_ in engine.write([store[image] for image in batch], requests, options):
            yield replace(best, image=batch[best.index], index=start + best.index)
        if task:
            progress.report(task, start + len(batch), len(images))


def _in_styles(
    dataset: Dataset, rows: list[Row], engine: Engine, styles: Iterable[str] | str
) -> tuple[list[Row], dict[str, str]]:
    """The rows to score, and the model's name for each of their styles."""
    asked = engine.find_styles(styles) if styles else None
    if not dataset.styled:  # plain references serve every style
        chosen = asked or matching_styles(FACTUAL, engine.styles) or engine.find_styles()
        return [row._replace(style=style) for style in chosen for row in rows], {style: style for style in chosen}
    present = sorted({row.style for row in rows})
    names = counterparts(present, asked or engine.styles)
    if not names:
        raise StyleError(f"The data has {first_few(present)}, and the model {first_few(asked or engine.styles)}.")
    if not asked and len(names) < len(present):
        log.warning("The model lacks these styles, so they are not scored: %s.", first_few(set(present) - set(names)))
    return [row for row in rows if row.style in names], names


def _decoding_signature(engine: Engine, options: DecodingConfig, styles: Iterable[str]) -> str:
    """Where the styles differ in a setting, it lists each value."""
    own = [engine.manifest.styles[engine.styles.index(style)] for style in styles]
    used = [engine.manifest.style_defaults(options, style.name) for style in own]
    strength, limit = (",".join(f"{value:g}" for value in sorted(set(values))) for values in zip(*used, strict=True))
    search = f"sample:t={options.temperature:g},seed={options.seed}" if options.sample else f"beam:{options.beam}"
    parts = [search, f"strength:{strength}", f"max_words:{limit}", f"precision:{engine.runtime.precision}"]
    if options.candidates:
        parts.append(f"candidates:{options.candidates}")
    if options.ban:
        parts.append(f"ban:{','.join(options.ban)}")
    if not options.block_trigrams:
        parts.append("trigrams:free")
    if damped := sum(len(style.damped) for style in own):
        parts.append(f"damped:{damped}")
    return "|".join(parts)
