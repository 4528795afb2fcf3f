"""`threem evaluate`: caption a split with a model, and score it style by style."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from threem import progress
from threem.batching import batches
from threem.config import DecodingConfig
from threem.data import DataOptions, Dataset, Row, read_data
from threem.data.locate import require_photos
from threem.data.records import ALL, split_name
from threem.errors import ConfigError, DataError, PhotoError, StyleError, first_few
from threem.evaluation.matching import references_of
from threem.evaluation.measuring import measure
from threem.evaluation.plan import make_plan
from threem.evaluation.records import Item, Scores
from threem.evaluation.report import write_report
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.features.photo_features import Features
from threem.files import StrPath, check_writable, write_file
from threem.request import Request
from threem.store.manifest import BUNDLED
from threem.text.styles import FACTUAL, counterparts, matching_styles
from threem.writers.base import Caption, PhotoRequest, Writer
from threem.writers.capabilities import Capabilities
from threem.writers.local.base import LocalWriter
from threem.writers.sources import find_source

log = logging.getLogger(__name__)

FEATURE_BATCHES = 2  # features are made already, so a call can take this many times more photos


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
    endpoint: str | None = None,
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
    source = find_source(model, endpoint)
    writer = source.load(device, precision)
    options = writer.decoding(**decoding)
    if options.n > 1:
        raise ConfigError("A photo is scored on one caption in each style, so n must be 1.")
    dataset = read_data(data, DataOptions(images, columns or {}, None, encoding)).announced()
    asked = source.capabilities.find_voices(styles) if styles else None
    dataset = dataset.for_styles(asked or source.capabilities.styles)
    saw_none = source.folder is None or source.folder.parent == BUNDLED
    split = split_name(split or (ALL if saw_none and not dataset.own_splits else "test"))
    plan = make_plan(metrics, dataset, split)
    rows, names = _in_styles(dataset, dataset.rows_of(split), source.capabilities, asked)
    if split != ALL and not dataset.own_splits:
        log.info(
            "The data names no splits, so this is the %s split that training makes. --split all scores all.", split
        )

    photos, skipped = _photos_of(dataset, rows, writer, PrecomputedFeatures(features, dense_captions))

    def skip(error: PhotoError) -> None:
        log.warning("%s Skipped.", error)
        skipped.append(str(error.image))

    def usable() -> list[Row]:
        lacking = set(skipped)
        return [row for row in rows if row.image not in lacking]

    wanted = [Row(image, "", names[style]) for image, style in references_of(dataset, usable())]
    captions = caption_rows(writer, photos, wanted, options, "Captioning", skip)
    written = {(one.image, one.style): one for one in captions}
    if not written:
        raise DataError("None of the photos could be captioned.")
    references = references_of(dataset, usable())
    if output:  # before the scoring, which can be long and can fail
        lines = [json.dumps(one.as_record()) for one in written.values()]
        as_array = Path(output).suffix.lower() == ".json"
        write_file(Path(output), "[\n" + ",\n".join(lines) + "\n]\n" if as_array else "\n".join(lines) + "\n")
    items = [
        Item(image, style, written[image, names[style]].text, texts) for (image, style), texts in references.items()
    ]
    scores = measure(items, plan, by_style=True)
    signature = "|".join([scores.signature, *writer.score_settings(options, names.values())])
    scores = replace(scores, signature=signature, skipped=tuple(skipped))
    if report:
        write_report(
            Path(report), source.name, scores, dataset, source.manifest.trained_on if source.manifest else None
        )
    return scores


def caption_rows(
    writer: Writer,
    photos: Features | Mapping[str, Path],
    rows: Iterable[Row],
    options: DecodingConfig,
    task: str | None = None,
    on_error: Callable[[PhotoError], object] | None = None,
) -> Iterator[Caption]:
    """One caption for each photo in each style that it has rows in."""
    styles: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        styles[row.image][row.style] = None

    def requests_for(image: str) -> list[PhotoRequest]:
        photo = photos[image]
        return [Request(photo, style) for style in styles[image]]

    for batch in batches(enumerate(styles), FEATURE_BATCHES * writer.batch_size):
        results = writer.write_each([requests_for(image) for _, image in batch], options)
        for (index, image), result in zip(batch, results, strict=True):
            if not isinstance(result, PhotoError):
                yield from (replace(caption, image=image, index=index) for caption in result)
            elif on_error:
                on_error(PhotoError(str(result), image, index))
            else:
                raise result
        if task:
            progress.report(task, index + 1, len(styles))


def _photos_of(
    dataset: Dataset, rows: list[Row], writer: Writer, given: PrecomputedFeatures
) -> tuple[Features | Mapping[str, Path], list[str]]:
    """What the writer reads for each photo, and the photos that are missing or damaged."""
    if isinstance(writer, LocalWriter):
        features = DatasetFeatures(dataset, rows, writer.manifest.config, writer.runtime, given)
        features.prepare()
        return features, features.skipped
    if given.features or given.dense_captions:
        raise ConfigError("This model reads the photos themselves, so it takes no --features or --dense-captions.")
    return require_photos(dataset, rows)


def _in_styles(
    dataset: Dataset, rows: list[Row], model: Capabilities, asked: list[str] | None
) -> tuple[list[Row], dict[str, str]]:
    """The rows to score, and the model's name for each of their styles."""
    if not dataset.styled:  # plain references serve every style
        chosen = asked or matching_styles(FACTUAL, model.styles) or model.default_styles
        return [row._replace(style=style) for style in chosen for row in rows], {style: style for style in chosen}
    present = sorted({row.style for row in rows})
    names = counterparts(present, asked or model.styles)
    if not names:
        raise StyleError(f"The data has {first_few(present)}, and the model {first_few(asked or model.styles)}.")
    if not asked and len(names) < len(present):
        log.warning("The model lacks these styles, so they are not scored: %s.", first_few(set(present) - set(names)))
    return [row for row in rows if row.style in names], names
