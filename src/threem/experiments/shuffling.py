"""The control for 3M's text branch: each photo gets another photo's dense captions."""

import random
from collections import defaultdict
from pathlib import Path

from threem.config import Config
from threem.data import Dataset
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.features.dense_files import write_dense_captions
from threem.files import StrPath
from threem.runtime import Runtime


def write_shuffled(path: Path, dataset: Dataset, config: Config, runtime: Runtime, given: StrPath | None) -> None:
    """`given` is a file of dense captions. With none, the describer writes them."""
    text_only = config.but(model=config.model.but(use_visual=False))
    features = DatasetFeatures(dataset, dataset.rows, text_only, runtime, PrecomputedFeatures(dense_captions=given))
    features.prepare()
    splits = {row.image: row.split for row in features.usable(dataset.rows)}
    donors = choose_donors(splits, config.training.seed)
    unreadable = dict.fromkeys(features.skipped, ())  # training names and skips them
    write_dense_captions(path, {image: features[donor].dense for image, donor in donors.items()} | unreadable)


def choose_donors(splits: dict[str, str], seed: int) -> dict[str, str]:
    """For each photo, another of its own split. Every photo is a donor once, so the text as a whole stays the same."""
    members = defaultdict(list)
    for image in sorted(splits):
        members[splits[image]].append(image)
    generator = random.Random(seed)
    donors: dict[str, str] = {}
    for images in members.values():
        generator.shuffle(images)
        donors.update(zip(images, images[1:] + images[:1], strict=True))
    return donors
