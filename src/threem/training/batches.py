"""Training batches. They depend on the seed and the epoch alone, so a resumed run sees what an unbroken one would."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from threem.bundle.saved import Model
from threem.data import Row
from threem.dataset_features import DatasetFeatures
from threem.models.base import Inputs
from threem.text.vocabulary import END, PAD, START

SMALLEST_BATCH = 8


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    photo: Tensor  # (rows,): positions in `inputs`
    style: Tensor  # (rows,)
    tokens: Tensor  # (rows, steps + 1): the start, the words, the end if it fits, then padding


class Batches:
    """A batch holds whole photos, so that each is encoded once for all its captions."""

    def __init__(self, rows: Sequence[Row], features: DatasetFeatures, model: Model, device: torch.device) -> None:
        self._features, self._model, self._device = features, model, device
        self._config = model.manifest.config.training
        styles = {name: index for index, name in enumerate(model.manifest.style_names)}
        limit = model.manifest.config.text.max_words or 0
        self._captions: defaultdict[str, defaultdict[int, list[list[int]]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            words = model.vocabulary.encode(row.caption)
            # A clipped caption did not end where it was cut, so it must not teach the end token.
            tokens = [START, *words[:limit], *([END] if len(words) <= limit else [])]
            self._captions[row.image][styles[row.style]].append(tokens)
        self.images = list(self._captions)
        total = sum(len(self._rows(image, 0)) for image in self.images)
        size = min(self._config.batch_size, max(SMALLEST_BATCH, total // self._config.min_steps))
        self.per_epoch = min(len(self.images), math.ceil(total / size))

    def plan(self, epoch: int) -> list[list[str]]:
        order = np.random.default_rng([self._config.seed, epoch]).permutation(len(self.images))
        return [[self.images[index] for index in part] for part in np.array_split(order, self.per_epoch)]

    def inputs(self, images: Sequence[str]) -> Inputs:
        return Inputs.of([self._features[image] for image in images], self._model.vocabulary, self._device)

    def load(self, images: Sequence[str], epoch: int) -> Batch:
        rows = [(photo, *row) for photo, image in enumerate(images) for row in self._rows(image, epoch)]
        photo, style = (torch.tensor([row[part] for row in rows], device=self._device) for part in (0, 1))
        tokens = pad_sequence([torch.tensor(row[2]) for row in rows], batch_first=True, padding_value=PAD)
        return Batch(self.inputs(images), photo, style, tokens.to(self._device))

    def _rows(self, image: str, epoch: int) -> list[tuple[int, list[int]]]:
        rows = []
        for style, captions in self._captions[image].items():
            count = min(self._config.captions_per_style or len(captions), len(captions))
            rows += [(style, captions[(epoch * count + turn) % len(captions)]) for turn in range(count)]
        return rows
