"""Teaching a prompted model a voice.

A few examples cannot teach it to spell a name every time. But it copies a note exactly, so the names that the examples
share become the voice's standing note, and their closing hashtags are joined on afterwards.
"""

import copy
import math
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from threem.batching import batches
from threem.config import Config, TrainingConfig
from threem.data import Row
from threem.evaluation.split import caption_rows
from threem.features.photo_features import PhotoFeatures
from threem.models.prompted.network import PromptedModel
from threem.models.prompted.prompts import Prompts
from threem.runtime import Runtime
from threem.store.manifest import Style
from threem.store.saved import Model
from threem.text.signatures import closing_tags, habits_of, shared_names, without_closing_tags
from threem.text.styles import FACTUAL
from threem.text.words import is_mark, join_words
from threem.training.checkpoint import Checkpoint
from threem.training.distributed import DistributedContext
from threem.training.job import Job
from threem.training.prompted.loop import Step, fit
from threem.training.prompted.packing import Branch, Pack
from threem.training.teaching.base import Teacher
from threem.writers.local.prompted import PromptedWriter


class GuessedScenes:
    """For sentences without photos: the scene that the model guesses for each."""

    def __init__(self, rows: Sequence[Row], writer: PromptedWriter) -> None:
        self.rows = [row._replace(image=str(index)) for index, row in enumerate(rows)]
        texts = [without_closing_tags(row.caption) for row in rows]
        for name in shared_names(texts):  # a real photo's scene will not have them
            texts = [text.replace(name, "us") for text in texts]
        self._scenes = writer.guess_scenes(texts)

    def __getitem__(self, image: str) -> PhotoFeatures:
        return PhotoFeatures(scene=self._scenes[int(image)])


class PromptedTeacher(Teacher):
    def defaults(self, examples: int, from_words: bool) -> dict[str, Any]:
        """It knows how to caption in a voice, and more epochs would only make it recite the examples."""
        return {"epochs": max(1, min(4, round(15 / math.sqrt(examples)))), "decoding.strength": 1, "batch_size": 4}

    def text_features(self, rows: Sequence[Row], config: Config, runtime: Runtime) -> GuessedScenes:
        return GuessedScenes(rows, self._writer(runtime))

    def finish_style(self, style: Style, captions: Sequence[str]) -> Style:
        ending = closing_tags(captions)
        bodies = [without_closing_tags(text) if ending else text for text in captions]
        names = shared_names(bodies)
        habits = [join_words(habit) for habit in habits_of(bodies) if not all(map(is_mark, habit))]
        habits = [habit for habit in habits if not any(name in habit or habit in name for name in names)]
        return style.but(signature=names, ending=ending, habits=habits)

    def train(
        self, job: Job, checkpoint: Checkpoint, overwrite: bool, runtime: Runtime, context: DistributedContext
    ) -> None:
        if not context.is_main:  # the work is too small to share
            return
        config = job.manifest.config.training
        packs = self._packs(job, runtime)
        with checkpoint.locked(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            model = Model.untrained(job.manifest, job.vocabulary)
            model.network.load_state_dict(job.inherited, strict=False)
            model.network.prepare(runtime, training=True)
            checkpoint.claim(job.identity, overwrite)
            fit(model, _epochs(packs, config), checkpoint, runtime)

    def _packs(self, job: Job, runtime: Runtime) -> list[Pack]:
        assert isinstance(self.source.network, PromptedModel)
        prompts = self.source.network.prompts
        [style] = [one for one in job.manifest.styles if one.name == job.learn[0].style]
        photos = {row.image: job.features[row.image] for row in job.learn}
        if not isinstance(job.features, GuessedScenes):
            writer = self._writer(runtime)
            plain = [Row(image, "", FACTUAL) for image in photos]
            for one in caption_rows(writer, job.features, plain, writer.decoding(), "Describing the photos"):
                photos[str(one.image)] = replace(photos[str(one.image)], scene=one.text)
        return [_pack(row.caption, style, photos[row.image], prompts) for row in job.learn]

    def _writer(self, runtime: Runtime) -> PromptedWriter:
        """On a copy, so that the language model's memory goes when the writer does."""
        network = copy.copy(self.source.network)
        network.prepare(runtime)
        return PromptedWriter(replace(self.source, network=network), runtime)


def _pack(example: str, style: Style, photo: PhotoFeatures, prompts: Prompts) -> Pack:
    caption = without_closing_tags(example) if style.ending else example
    note = ", ".join(name for name in style.signature if name in caption)
    branch = Branch(prompts.request(style.name, note), prompts.encode(caption))
    opening = photo.grid if photo.grid.size else prompts.no_photo
    return Pack(opening, prompts.encode(photo.scene or ""), (branch,), learn_scene=False)


def _epochs(packs: list[Pack], config: TrainingConfig) -> list[list[Step]]:
    rng = random.Random(config.seed)
    return [list(batches(rng.sample(packs, len(packs)), config.batch_size)) for _ in range(config.epochs)]
