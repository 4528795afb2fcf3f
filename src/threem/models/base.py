"""What every architecture offers to the training loop and to the search."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from threem.decoding.interface import State
from threem.text.vocabulary import PAD, Vocabulary
from threem.vision.features import DENSE_CAPTIONS, PhotoFeatures

DENSE_WORDS = 16  # a dense caption is clipped to this


@dataclass(frozen=True)
class Sizes:
    """The sizes that come from the data, not from the settings."""

    words: int
    styles: int
    pooled: int
    grid: int


@dataclass(frozen=True)
class Inputs:
    """A batch of photos, as a model reads them."""

    pooled: Tensor  # (photos, width)
    grid: Tensor  # (photos, cells, width)
    dense: Tensor  # (photos, 5, words), padded

    @classmethod
    def of(cls, photos: Sequence[PhotoFeatures], vocabulary: Vocabulary, device: torch.device) -> Self:
        dense = np.full((len(photos), DENSE_CAPTIONS, DENSE_WORDS), PAD)
        for index, photo in enumerate(photos):
            for slot, caption in enumerate(photo.dense[:DENSE_CAPTIONS]):
                ids = vocabulary.encode(caption)[:DENSE_WORDS]
                dense[index, slot, : len(ids)] = ids
        longest = max(1, (dense != PAD).sum(2).max())
        return cls(
            torch.from_numpy(np.stack([photo.pooled for photo in photos])).to(device, torch.float32),
            torch.from_numpy(np.stack([photo.grid for photo in photos])).to(device, torch.float32),
            torch.from_numpy(dense[:, :, :longest]).to(device),
        )


class CaptionModel(nn.Module, ABC):
    """A caption is a *row*. `photo` and `style` (rows,) say which encoded photo and which style each row has."""

    def calibrate(self, inputs: Inputs) -> None:
        """Fit whatever is fixed before training to a sample of the training photos."""

    @abstractmethod
    def encode(self, inputs: Inputs) -> Any:
        """The work that is done once a photo, for all its captions, styles and beams."""

    @abstractmethod
    def forward(self, encoded: Any, photo: Tensor, style: Tensor, words: PackedSequence) -> Tensor:
        """Teacher-forced logits, one line for each entry of `words.data`."""

    @abstractmethod
    def start(self, encoded: Any, photo: Tensor, style: Tensor) -> State:
        """The state before the start token."""
