"""Training batches. They depend on the seed and the epoch alone, so a resumed run sees what an unbroken one would."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from threem.data import Row
from threem.features.photo_features import Features, PhotoFeatures
from threem.models.base import Batch, Corpus, Inputs, Sentences, Stage, Which
from threem.store.saved import Model
from threem.text.styles import FACTUAL, matching_styles
from threem.text.vocabulary import END, PAD, START
from threem.text.words import plain_words

SMALLEST_BATCH = 8
CALIBRATION_PHOTOS = 256


class Example(NamedTuple):
    style: int
    words: list[int]  # with the end, if it fits
    chance: float  # of being used when its turn comes


class Step(NamedTuple):
    """What one update is made from: whole photos, so that each is encoded once, and captions without a photo."""

    photos: list[tuple[str, list[Example]]]
    unpaired: list[Example]

    @property
    def words(self) -> int:
        return sum(len(one.words) for each in (self.unpaired, *(own for _, own in self.photos)) for one in each)

    def split(self, parts: int) -> list["Step"]:
        """Into so many, or fewer where there are not enough photos or captions for each to have some."""
        parts = min(parts, *(len(each) for each in self if each))
        return [Step(self.photos[at::parts], self.unpaired[at::parts]) for at in range(parts)]


class TrainingData:
    """The training captions as token ids, and the way to their photos' features."""

    def __init__(self, rows: Sequence[Row], features: Features, model: Model, device: torch.device) -> None:
        self._features = features
        self._vocabulary = model.vocabulary
        self._device = device
        self.config = model.manifest.config.training
        self.neutral = model.manifest.neutral
        styles = {style.name: (at, model.manifest.word_limit(style)) for at, style in enumerate(model.manifest.styles)}
        self.examples: defaultdict[str, defaultdict[int, list[Example]]] = defaultdict(lambda: defaultdict(list))
        for row, chance in zip(rows, _chances(rows, self.config.ending_share), strict=True):
            style, limit = styles[row.style]
            words = model.vocabulary.encode(row.caption)
            kept = model.vocabulary.clip(words, limit)
            # A clipped caption did not end where it was cut, so it must not teach the end token.
            self.examples[row.image][style].append(Example(style, kept + [END] * (kept == words), chance))

    def corpus(self) -> Corpus:
        references = defaultdict(list)
        for own in self.examples.values():
            for style, examples in own.items():
                references[style].append([example.words for example in examples])
        return Corpus(dict(references))

    def sample(self) -> Inputs:
        images = sorted(self.examples)
        return self._inputs(images[:: 1 + len(images) // CALIBRATION_PHOTOS])

    def load(self, step: Step, epoch: int, done: float) -> Batch:
        photo = [at for at, (_, own) in enumerate(step.photos) for _ in own]
        paired = self._sentences([example for _, own in step.photos for example in own])
        inputs = self._inputs([image for image, _ in step.photos])
        return Batch(inputs, self._tensor(photo), *paired, self._sentences(step.unpaired), epoch, done)

    def _inputs(self, images: Sequence[str]) -> Inputs:
        return Inputs.of(
            [self._features[image] for image in images] or [PhotoFeatures()], self._vocabulary, self._device
        )

    def _sentences(self, examples: list[Example]) -> Sentences:
        longest = max((len(example.words) for example in examples), default=0)
        tokens = [[START, *example.words, *[PAD] * (longest - len(example.words))] for example in examples]
        return Sentences(self._tensor([example.style for example in examples]), self._tensor(tokens))

    def _tensor(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values, dtype=torch.long).to(self._device, non_blocking=self._device.type == "cuda")


def _chances(rows: Sequence[Row], share: float | None) -> list[float]:
    """Thin out the captions whose last word closes more than `share` of their style's. A search would amplify them.

    A factual caption's last word is a thing in the photo, and no habit, so those all stay.
    """
    if share is None:
        return [1.0] * len(rows)
    words = (plain_words(row.caption) for row in rows)
    endings = [(row.style, *own[-1:]) for row, own in zip(rows, words, strict=True)]
    counts = Counter(endings)
    totals = Counter(row.style for row in rows)
    factual = matching_styles(FACTUAL, list(totals))
    return [1.0 if ending[0] in factual else max(1.0, share * totals[ending[0]]) / counts[ending] for ending in endings]


class Schedule:
    """The steps of one stage's epochs."""

    def __init__(self, feed: TrainingData, stage: Stage) -> None:
        def wanted(style: int, which: Which) -> bool:
            return which == "all" or which == ("factual" if style == feed.neutral else "styled")

        self._config = feed.config
        self._turn = None if stage.every_reference else feed.config.captions_per_style
        photos = (
            (image, [examples for style, examples in sorted(own.items()) if wanted(style, stage.paired)])
            for image, own in sorted(feed.examples.items())
        )
        self._photos = [(image, groups) for image, groups in photos if groups]
        # Sorted, so that not even their order tells which photo they came with.
        self._unpaired = sorted(
            example
            for own in feed.examples.values()
            for style, examples in own.items()
            for example in (examples if wanted(style, stage.unpaired) else ())
        )
        # A stage that sees every reference only scores against them, so the photos count as they usually do.
        usual = feed.config.captions_per_style or math.inf
        total = sum(min(usual, len(group)) for _, groups in self._photos for group in groups) or len(self._unpaired)
        size = min(feed.config.batch_size, max(SMALLEST_BATCH, total // feed.config.min_steps))
        self.per_epoch = min(math.ceil(total / size), *(len(each) for each in (self._photos, self._unpaired) if each))

    def steps(self, epoch: int) -> list[Step]:
        order = np.random.default_rng([self._config.seed, epoch])
        photos, unpaired = (
            np.array_split(order.permutation(len(each)), self.per_epoch) for each in (self._photos, self._unpaired)
        )
        rng = random.Random(f"{self._config.seed} {epoch}")
        return [
            Step(
                _thinned([self._photo(at, epoch) for at in places.tolist()], rng),
                [self._unpaired[at] for at in others],
            )
            for places, others in zip(photos, unpaired, strict=True)
        ]

    def _photo(self, at: int, epoch: int) -> tuple[str, list[Example]]:
        """Each photo starts its turns at another caption: the nth of every photo may be by one kind of writer."""
        image, groups = self._photos[at]
        turns = []
        for group in groups:
            count = min(self._turn or len(group), len(group))
            turns += [group[(at + epoch * count + turn) % len(group)] for turn in range(count)]
        return image, turns


def _thinned(photos: list[tuple[str, list[Example]]], rng: random.Random) -> list[tuple[str, list[Example]]]:
    """Without the captions that miss their chance, unless that would leave none."""
    kept = ((image, [one for one in examples if rng.random() < one.chance]) for image, examples in photos)
    return [(image, examples) for image, examples in kept if examples] or photos
