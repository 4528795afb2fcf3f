"""Rebuild `everyday` from its captions in data/everyday and a folder of the photos. Run again, it resumes.

Each round is one pass over its own file, and starts from the round before. The model is saved in OUTPUT/everyday.
"""

import argparse
import gzip
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from threem import progress
from threem.batching import batches
from threem.cli.console import console
from threem.config import DESCRIBER, Adapter, Config
from threem.errors import PhotoError
from threem.features.extractor import Extractor
from threem.models.prompted.prompts import STYLES, Prompts
from threem.pretrained.smolvlm import open_smolvlm
from threem.runtime import Runtime
from threem.store.manifest import MANIFEST, Manifest, Provenance, Style
from threem.store.saved import Model
from threem.text.vocabulary import Habit
from threem.training.checkpoint import Checkpoint
from threem.training.prompted.examples import Example, make_steps
from threem.training.prompted.loop import fit


class Round(NamedTuple):
    learning_rate: float
    stop_at: int | None = None  # the step at which the next round takes over


DATA = Path(__file__).parents[1] / "data" / "everyday"
ROUNDS = {
    "round-1": Round(1.5e-3, stop_at=197),
    "round-2": Round(1e-3),
    "round-3": Round(4e-4),
    "round-4": Round(7e-4),
}
RANK = 16
SETTINGS = {
    "arch": "prompted",
    "features": {
        "backbone": DESCRIBER,
        "describer": "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
        "describer_revision": "4cde9d208e19519c36917aa170fffc7e381aa0ad",
    },
    "text": {"max_words": 30},
    "model": {"use_text": False, "rank": RANK},
    "training": {"epochs": 1, "weight_decay": 0.01, "label_smoothing": 0},
    "decoding": {"beam": 3, "candidates": 4, "temperature": 0.7},
}
TERMS = (
    "everyday's weights: MIT. No research-only data went into them, and they may be used commercially.",
    "Its captions are model-written. Its photos are under CC BY, CC BY-SA, CC0 or MIT, or in the public domain, as "
    "their sources state; credits.jsonl.gz in the bundled model's folder credits each.",
)


def read_round(path: Path) -> list[Example]:
    return [Example.model_validate_json(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def image_tokens(examples: list[Example], photos: Path, config: Config, runtime: Runtime) -> dict[str, np.ndarray]:
    extractor, tokens = Extractor(config, runtime), {}
    images = sorted({example.image for example in examples if example.image})
    for batch in batches(images, extractor.batch):
        for image, features in zip(batch, extractor.extract([photos / image for image in batch]), strict=True):
            if isinstance(features, PhotoError):
                raise features
            tokens[image] = features.grid
        progress.report("Reading photos", len(tokens), len(images))
    return tokens


def make_manifest(config: Config, path: Path, examples: list[Example]) -> Manifest:
    base = open_smolvlm(config.features)
    captions = [written for example in examples for written in example.captions]
    styles = [
        Style(
            name=name,
            captions=sum(written.style == name for written in captions),
            habit=Habit(capital=True, full_stop=True),
            max_words=60 if name == "detailed" else None,
        )
        for name in STYLES
    ]
    trained_on = Provenance(
        data=path.name,
        format="model-written",
        photos=len({example.image for example in examples if example.image}),
        captions=len(captions),
        fingerprint=hashlib.sha256(path.read_bytes()).hexdigest()[:16],
    )
    return Manifest(
        config=config,
        styles=tuple(styles),
        default_styles=("factual", "humorous", "romantic"),
        adapters=(Adapter(styles=STYLES, rank=RANK, shared=True),),
        pooled_width=base.width,
        grid_width=base.width,
        trained_on=trained_on,
        terms=(base.terms, *TERMS),
    )


def train_round(path: Path, plan: Round, source: Model | None, photos: Path, output: Path, runtime: Runtime) -> None:
    config = Config.checked(SETTINGS)
    config = config.but(training=config.training.but(learning_rate=plan.learning_rate))
    base, examples = open_smolvlm(config.features), read_round(path)
    manifest = make_manifest(config, path, examples)
    torch.manual_seed(config.training.seed)
    model = Model.untrained(manifest.after(source.manifest) if source else manifest, base.subwords)
    if source:
        model.network.load_state_dict(source.network.state_dict())
    checkpoint = Checkpoint(output)
    with checkpoint.locked():
        checkpoint.claim(config.flat() | {"captions": manifest.trained_on.fingerprint}, overwrite=False)
        tokens = image_tokens(examples, photos, config, runtime)
        steps = make_steps(examples, tokens, Prompts(base), config.training.seed)
        model.network.prepare(runtime, training=True)
        fit(model, [steps], checkpoint, runtime, plan.stop_at)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="the folder of the photos that the model's credits list")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()

    runtime, model = Runtime.choose(), None
    for name, plan in ROUNDS.items():
        if not (args.output / name / MANIFEST).exists():
            train_round(DATA / f"{name}.jsonl.gz", plan, model, args.photos, args.output / name, runtime)
        model = Model.load(args.output / name)
    config = model.manifest.config.but(decoding=SETTINGS["decoding"])
    Model(model.manifest.but(config=config), model.vocabulary, model.network).save(args.output / "everyday", int8=True)


if __name__ == "__main__":
    with console(quiet=False):
        main()
