"""A state that makes some words less likely. A search takes the likeliest turn every time, so it overuses a few."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from threem.decoding.interface import State


@dataclass(frozen=True)
class Damped:
    state: State
    tokens: Tensor  # (words,)
    amounts: Tensor  # (rows, words), to take off their log-probabilities

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        logprobs, state = self.state.step(tokens)
        return logprobs.index_add(1, self.tokens, -self.amounts).log_softmax(1), replace(self, state=state)

    def select(self, rows: Tensor) -> Self:
        return replace(self, state=self.state.select(rows), amounts=self.amounts[rows])
