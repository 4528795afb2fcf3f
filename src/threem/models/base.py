"""What every architecture offers to the training loop and to the search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from threem.config import Adapter, Config, TrainingConfig
from threem.decoding.interface import State
from threem.errors import DataError
from threem.features.photo_features import DENSE_CAPTIONS, PhotoFeatures
from threem.runtime import Runtime
from threem.text.subwords import Subwords
from threem.text.vocabulary import PAD, Vocabulary

DENSE_WORDS = 20  # a dense caption is clipped to this


@dataclass(frozen=True)
class ModelSpec:
    """All that fixes a network's shape: the settings, and what comes from the data."""

    config: Config
    vocabulary: Vocabulary | Subwords
    styles: list[str]
    neutral: int  # the id of `factual`, or else one more id, which is trained on a share of all the captions
    pooled: int = 0
    grid: int = 0
    adapters: tuple[Adapter, ...] = ()

    @property
    def words(self) -> int:
        return len(self.vocabulary)

    @property
    def style_ids(self) -> int:
        return max(len(self.styles), self.neutral + 1)

    @property
    def learns_neutral(self) -> bool:
        return self.adapters[-1].neutral if self.adapters else self.neutral == len(self.styles)


@dataclass(frozen=True)
class Inputs:
    """A batch of photos, as a model reads them."""

    pooled: Tensor  # (photos, width)
    grid: Tensor  # (photos, cells, width)
    dense: Tensor  # (photos, 5, words), padded
    scenes: tuple[str, ...] = ()  # words in place of each photo, in learning from sentences alone

    @classmethod
    def of(cls, photos: Sequence[PhotoFeatures], vocabulary: Vocabulary | Subwords, device: torch.device) -> Self:
        dense = np.full((len(photos), DENSE_CAPTIONS, DENSE_WORDS), PAD)
        for index, photo in enumerate(photos):
            for slot, caption in enumerate(photo.dense[:DENSE_CAPTIONS]):
                ids = vocabulary.encode(caption)[:DENSE_WORDS]
                dense[index, slot, : len(ids)] = ids
        longest = max(1, (dense != PAD).sum(2).max())
        return cls(
            torch.from_numpy(np.stack([photo.pooled for photo in photos])).to(device).float(),
            torch.from_numpy(np.stack([photo.grid for photo in photos])).to(device).float(),
            torch.from_numpy(dense[:, :, :longest]).to(device),
            tuple(photo.scene or "" for photo in photos if photo.scene is not None),
        )


class Sentences(NamedTuple):
    """Captions without their photos."""

    style: Tensor  # (rows,)
    tokens: Tensor  # (rows, steps + 1): the start, the words, the end if it fits, then padding


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    photo: Tensor  # (rows,): positions in `inputs`
    style: Tensor
    tokens: Tensor
    unpaired: Sentences
    epoch: int  # of its stage, from 0
    done: float  # the share of its stage that lies before it


@dataclass(frozen=True)
class Corpus:
    """The training captions, as ids after the start token. They do not say which photo they belong to."""

    references: dict[int, list[list[list[int]]]]  # for each style, the captions of one photo after another

    def word_logits(self, spec: ModelSpec) -> Tensor:
        """The best guess at a word with nothing to go on, as a first bias for an output layer.

        Without it, a decoder spends its first epochs saturating its LSTMs to say the same, and is slow to recover.
        """
        words = [word for photos in self.references.values() for own in photos for each in own for word in each]
        shares = torch.tensor(words).bincount(minlength=spec.words) / len(words)
        smoothing = spec.config.training.label_smoothing
        logits = ((1 - smoothing) * shares + smoothing / spec.words).clamp(min=0.5 / len(words)).log()
        return logits - logits.mean()


class ParamGroup(NamedTuple):
    """Parameters that have an optimiser's state, a learning rate and a clipped gradient of their own."""

    rate: float
    parameters: list[nn.Parameter]

    @classmethod
    def of(cls, rate: float, *parts: nn.Module, but: Sequence[nn.Module] = ()) -> Self:
        left_out = {parameter for part in but for parameter in part.parameters()}
        return cls(rate, [parameter for part in parts for parameter in part.parameters() if parameter not in left_out])


Which = Literal["all", "factual", "styled", "none"]


@dataclass(frozen=True, eq=False)
class Stage:
    """A part of training: its data, its objective and what it trains. Its schedule runs over its own epochs."""

    name: str
    loss: Callable[[Batch], Tensor]
    trained: list[ParamGroup]
    paired: Which = "all"  # the captions that come with their photos
    unpaired: Which = "none"  # and those that come without
    every_reference: bool = False  # all of a photo's captions, whatever `captions_per_style` is
    judged: bool = True  # False: validation does not choose among its epochs, and the latest is kept
    at_once: int | None = None  # photos in one pass; a larger batch sums the gradients of several


class Network(nn.Module):
    """The weights of a saved model."""

    copies_spelling = False  # it writes capitals and punctuation as its training captions do

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec

    @classmethod
    def load_vocabulary(cls, config: Config, words: Any) -> Vocabulary | Subwords:
        """`words` is what vocabulary.json holds."""
        return Vocabulary(words)

    @classmethod
    def build_vocabulary(cls, config: Config, captions: Sequence[str]) -> Vocabulary | Subwords:
        text = config.text
        vocabulary = Vocabulary.build(captions, text.min_count, text.coverage)
        if not vocabulary.words:
            raise DataError(f"No word occurs {text.min_count} times in the training captions. Lower text.min_count.")
        return vocabulary

    @classmethod
    def feature_widths(cls, config: Config, sample: PhotoFeatures) -> tuple[int, int]:
        """Of the pooled vector, and of a grid cell."""
        return len(sample.pooled), sample.grid.shape[1]

    @classmethod
    def licence_terms(cls, config: Config) -> tuple[str, ...]:
        """The terms of the pretrained weights that it is built on."""
        return ()

    @classmethod
    def first_adapters(cls, config: Config, styles: list[str], scene_words: int) -> list[Adapter]:
        """Those of a newly trained model. `scene_words` is 0, unless it learns from sentences alone."""
        return []

    def prepare(self, runtime: Runtime, *, training: bool = False) -> None:
        """Get ready to run, once. Unless it is for training, the model can no longer be saved."""
        if training:
            self.to(runtime.device)
        else:
            runtime.freeze_and_pack(self)


class CaptionModel(Network, ABC):
    """A network with a fixed list of styles.

    A caption is a *row*. `photo` and `style` (rows,) say which encoded photo and which style each row has.
    """

    @abstractmethod
    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        """The stage of each epoch, in order."""

    def calibrate(self, inputs: Inputs) -> None:
        """Fit whatever is fixed before training to a sample of the training photos."""

    def init_output_bias(self, corpus: Corpus) -> None:
        """Start from what the training captions say of each word."""

    @abstractmethod
    def encode(self, inputs: Inputs) -> Any:
        """The work that is done once a photo, for all its captions, styles and beams."""

    @abstractmethod
    def forward(self, encoded: Any, photo: Tensor, style: Tensor, words: PackedSequence) -> Tensor:
        """Teacher-forced logits, one line for each entry of `words.data`."""

    @abstractmethod
    def start(self, encoded: Any, photo: Tensor, style: Tensor) -> State:
        """The state before the start token."""
