"""Teaching a prompted model a voice.

A few examples cannot teach it to spell a name every time. But it copies a note exactly, so the names that the examples
share become the voice's standing note, and their closing hashtags are joined on afterwards.
"""

import random
from collections.abc import Sequence
from typing import Any

import torch

from threem.bundle.manifest import Manifest, Style
from threem.bundle.saved import Model
from threem.config import TrainingConfig
from threem.data import Row
from threem.engine import Engine, batches
from threem.evaluation.split import caption_rows
from threem.models.prompted.network import PromptedModel
from threem.models.prompted.prompts import Prompts
from threem.runtime import Runtime
from threem.text.signatures import closing_tags, habits_of, shared_names, without_closing_tags
from threem.text.styles import FACTUAL
from threem.text.words import is_mark, join_words
from threem.training.checkpoint import Checkpoint
from threem.training.job import locked
from threem.training.prompted.loop import Step, fit
from threem.training.prompted.packing import Branch, Pack
from threem.vision.features import Features, PhotoFeatures
from threem.writers.prompted import PromptedWriter


class GuessedScenes:
    """For sentences without photos. `rows` are the given ones, each with the scene that the model guesses for it."""

    def __init__(self, rows: Sequence[Row], source: Engine) -> None:
        assert isinstance(source.writer, PromptedWriter)
        self.rows = [row._replace(image=str(at)) for at, row in enumerate(rows)]
        texts = [without_closing_tags(row.caption) for row in rows]
        for name in shared_names(texts):  # a real photo's scene will not have them
            texts = [text.replace(name, "us") for text in texts]
        guessed = source.writer.guess_scenes(texts)
        self.scenes = {row.image: scene for row, scene in zip(self.rows, guessed, strict=True)}

    def __getitem__(self, image: str) -> PhotoFeatures:
        return PhotoFeatures(dense=(self.scenes[image],))


def describe(rows: Sequence[Row], features: Features, source: Engine) -> dict[str, str]:
    """Each photo's scene."""
    plain = [Row(row.image, "", FACTUAL) for row in rows]
    written = caption_rows(source, features, plain, source.decoding(), "Describing the photos")
    return {str(one.image): one.text for one in written}


def with_signature(style: Style, examples: Sequence[str]) -> Style:
    ending = closing_tags(examples)
    bodies = [without_closing_tags(text) if ending else text for text in examples]
    names = shared_names(bodies)
    habits = [join_words(habit) for habit in habits_of(bodies) if not all(map(is_mark, habit))]
    habits = [habit for habit in habits if not any(name in habit or habit in name for name in names)]
    return style.but(signature=names, ending=ending, habits=habits)


def teach_adapter(
    manifest: Manifest,
    source: Model,
    rows: Sequence[Row],
    scenes: dict[str, str],
    features: Features,
    checkpoint: Checkpoint,
    identity: dict[str, Any],
    overwrite: bool,
    runtime: Runtime,
) -> None:
    """Train the manifest's last adapter on top of the source's weights, and save the model."""
    config = manifest.config.training
    [style] = [one for one in manifest.styles if one.name == rows[0].style]
    with locked(checkpoint.output), torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        model = Model.untrained(manifest, source.vocabulary)
        assert isinstance(model.network, PromptedModel)
        model.network.load_state_dict(source.network.state_dict(), strict=False)
        model.network.place(runtime, training=True)
        packs = [_pack(row, style, scenes[row.image], features[row.image], model.network.prompts) for row in rows]
        checkpoint.claim(identity, overwrite)
        fit(model, _epochs(packs, config), checkpoint, runtime)


def _pack(row: Row, style: Style, scene: str, photo: PhotoFeatures, prompts: Prompts) -> Pack:
    caption = without_closing_tags(row.caption) if style.ending else row.caption
    note = ", ".join(name for name in style.signature if name in caption)
    branch = Branch(prompts.request(style.name, note), prompts.encode(caption))
    return Pack(
        photo.grid if photo.grid.size else prompts.no_photo, prompts.encode(scene), (branch,), learn_scene=False
    )


def _epochs(packs: list[Pack], config: TrainingConfig) -> list[list[Step]]:
    rng = random.Random(config.seed)
    return [list(batches(rng.sample(packs, len(packs)), config.batch_size)) for _ in range(config.epochs)]
