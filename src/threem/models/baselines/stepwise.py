"""What the baselines share: a decoder that is one `begin` and one `advance`, and factual captions to build on."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from threem.errors import DataError, first_few
from threem.models.base import CaptionModel, Corpus, Inputs, ModelSpec
from threem.models.layers.lstm import FeatureLayer, to_fp32
from threem.text.styles import FACTUAL

Carry = tuple[Tensor, ...]  # each has one line for each row
MOST_STYLES = 16  # where each style has matrices of its own
NEEDS = f"needs captions in the style 'factual' and in 1 to {MOST_STYLES - 1} others"


def suit_baselines(styles: Sequence[str]) -> bool:
    return FACTUAL in map(str.casefold, styles) and 1 < len(styles) <= MOST_STYLES


def check_styles(arch: str, styles: Sequence[str]) -> None:
    if not suit_baselines(styles):
        raise DataError(f"{arch} {NEEDS}, and the data has {first_few(styles)}. 3m, updown and vlm take any styles.")


class Stepwise(CaptionModel):
    def __init__(self, spec: ModelSpec, output_size: int) -> None:
        super().__init__(spec)
        check_styles(spec.config.arch, spec.styles)
        self.config = spec.config.model
        self.styled = [style for style in range(len(spec.styles)) if style != spec.neutral]
        self.dropout = nn.Dropout(self.config.dropout)
        self.words = nn.Embedding(spec.words, self.config.word_size)
        self.output = nn.Linear(output_size, spec.words)

    @abstractmethod
    def begin(self, encoded: Any, photo: Tensor, style: Tensor) -> Carry: ...

    @abstractmethod
    def advance(self, encoded: Any, word: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        """From an embedded word to the input of the output layer."""

    def init_output_bias(self, corpus: Corpus) -> None:
        self.output.bias.data.copy_(corpus.word_logits(self.spec))

    def logits(self, output: Tensor) -> Tensor:
        logits: Tensor = self.output(output)
        return logits

    def start(self, encoded: Any, photo: Tensor, style: Tensor) -> "Decoder":
        return Decoder(self, encoded, self.begin(encoded, photo, style))

    def forward(self, encoded: Any, photo: Tensor, style: Tensor, words: PackedSequence) -> Tensor:
        if words.sorted_indices is not None:
            photo = photo[words.sorted_indices]
            style = style[words.sorted_indices]
        carry = self.begin(encoded, photo, style)
        outputs = []
        for word in self.dropout(self.words(words.data)).split(words.batch_sizes.tolist()):
            output, carry = self.advance(encoded, word, tuple(part[: len(word)] for part in carry))
            outputs.append(output)
        return self.logits(self.dropout(torch.cat(outputs)))


class OnPooledImage(Stepwise):
    """It sees a photo as one vector."""

    image: FeatureLayer

    def calibrate(self, inputs: Inputs) -> None:
        if self.config.standardise:
            self.image.calibrate(inputs.pooled)

    def encode(self, inputs: Inputs) -> Tensor:
        return to_fp32(self.image(inputs.pooled))


class StyleWords(nn.Module):
    """Each style's own low-rank addition to an output layer that has learned from factual captions alone."""

    def __init__(self, size: int, rank: int, styles: int, words: int) -> None:
        super().__init__()
        self.size = size
        self.down = nn.Linear(size, styles * rank)
        self.up = nn.Linear(styles * rank, words, bias=False)
        nn.init.zeros_(self.up.weight)

    def widen(self, h: Tensor, chosen: Sequence[Tensor] = ()) -> Tensor:
        """`h`, and after it what each row's style makes of it. `chosen` is empty if every row is factual."""
        own = (to_fp32(self.down(h)).unflatten(1, (each.shape[1], -1)) * each[..., None] for each in chosen)
        return torch.cat([h, *(each.flatten(1) for each in own)], 1)

    def logits(self, shared: nn.Module, widened: Tensor) -> Tensor:
        h, own = widened.tensor_split([self.size], 1)
        logits: Tensor = shared(h) + self.up(own) if own.shape[1] else shared(h)
        return logits


@torch.no_grad()
def favour_the_image(image: FeatureLayer, words: nn.Embedding, gate_bias: Tensor) -> None:
    """Starting weights for an LSTM that sees the image only once, or its first words would overwrite it."""
    image.linear.weight *= 2
    words.weight *= 0.25
    input_gate, forget_gate, _, _ = gate_bias.chunk(4)
    input_gate.fill_(-1)
    forget_gate.uniform_(1, 3)


@dataclass(frozen=True)
class Decoder:
    model: Stepwise
    encoded: Any
    carry: Carry

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        output, carry = self.model.advance(self.encoded, self.model.words(tokens), self.carry)
        return to_fp32(self.model.logits(output)).log_softmax(1), replace(self, carry=carry)

    def select(self, rows: Tensor) -> Self:
        return replace(self, carry=tuple(part[rows] for part in self.carry))
