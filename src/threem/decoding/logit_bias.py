"""A logit bias that makes some words rarer, since beam search overuses common phrases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from threem.decoding.interface import State
from threem.text.subwords import Subwords
from threem.text.vocabulary import PAD, Vocabulary


@dataclass(frozen=True)
class LogitBias:
    state: State
    tokens: Tensor  # (words,)
    amounts: Tensor  # (rows, words), to take off their log-probabilities

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        logprobs, state = self.state.step(tokens)
        return logprobs.index_add(1, self.tokens, -self.amounts).log_softmax(1), replace(self, state=state)

    def select(self, rows: Tensor) -> Self:
        return replace(self, state=self.state.select(rows), amounts=self.amounts[rows])


def logit_bias_tables(
    damped: Sequence[Mapping[str, float]], vocabulary: Vocabulary | Subwords, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The first tokens of all the words, and a row of amounts for each entry of `damped`."""
    words = sorted({word for own in damped for word in own})
    tokens = [(vocabulary.encode(word) or [PAD])[0] for word in words]
    amounts = [[own.get(word, 0.0) for word in words] for own in damped]
    return torch.tensor(tokens, device=device), torch.tensor(amounts, device=device)
