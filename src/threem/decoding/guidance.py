"""Strength: a state that pushes a styled decoder away from the neutral one."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from threem.decoding.interface import State

# Only a token with at least this share of the likeliest styled token's probability can gain from the push.
# Otherwise the winners are tokens that the neutral style merely finds even more absurd.
PLAUSIBLE = 0.1


@dataclass(frozen=True)
class Guided:
    """Steps to `neutral + strength x (styled - neutral)`, normalised again."""

    both: State  # the styled rows, then the same rows in the neutral style
    rows: int
    strength: float

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        logprobs, both = self.both.step(tokens.repeat(2))
        styled, neutral = logprobs.chunk(2)
        push = (self.strength - 1) * (styled - neutral)
        if self.strength > 1:
            plausible = styled >= styled.amax(1, keepdim=True) + math.log(PLAUSIBLE)
            least = push.masked_fill(~plausible, math.inf).amin(1, keepdim=True)
            push = torch.where(plausible, push, push.minimum(least))
        return (styled + push).log_softmax(1), replace(self, both=both)

    def select(self, rows: Tensor) -> Self:
        return replace(self, both=self.both.select(torch.cat([rows, rows + self.rows])), rows=len(rows))
