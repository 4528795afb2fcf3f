"""Classifier-free guidance, which users know as strength: it pushes a style away from the neutral one."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from threem.decoding.interface import State

# Only a token with at least this share of the likeliest styled token's probability can gain from the push.
# Otherwise the winners are tokens that the neutral style merely finds even more absurd.
PLAUSIBILITY_CUTOFF = 0.1


@dataclass(frozen=True)
class ClassifierFreeGuidance:
    """Steps to `neutral + strength x (styled - neutral)`, normalised again."""

    both: State  # the styled rows, then in the neutral style those of them whose strength is not 1
    strengths: Tensor  # (rows,)

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        pushed = (self.strengths != 1).nonzero()[:, 0]
        logprobs, both = self.both.step(torch.cat([tokens, tokens[pushed]]))
        own, neutral = logprobs.split([len(tokens), len(pushed)])
        styled = own[pushed]
        excess = self.strengths[pushed, None] - 1
        push = excess * (styled - neutral)
        free = (styled >= styled.amax(1, keepdim=True) + math.log(PLAUSIBILITY_CUTOFF)) | (excess < 0)
        least = push.masked_fill(~free, math.inf).amin(1, keepdim=True)
        push = torch.where(free, push, push.minimum(least))
        return own.index_copy(0, pushed, (styled + push).log_softmax(1)), replace(self, both=both)

    def select(self, rows: Tensor) -> Self:
        pushed = self.strengths != 1
        twins = len(pushed) - 1 + pushed.cumsum(0)
        both = self.both.select(torch.cat([rows, twins[rows[pushed[rows]]]]))
        return replace(self, both=both, strengths=self.strengths[rows])
