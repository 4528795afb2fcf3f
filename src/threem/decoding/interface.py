"""All that the search knows about a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from torch import Tensor


class State(Protocol):
    """A decoder part-way through some captions, one to a row. It is never changed in place."""

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        """Read one token a row (rows,). Give the next token's log-probabilities (rows, vocabulary), and the state."""

    def select(self, rows: Tensor) -> Self:
        """The state of these rows, in this order. A row may repeat."""


@dataclass(frozen=True)
class TokenClasses:
    """What the search's rules need to know about a vocabulary, as token ids."""

    start: int
    end: int
    never: tuple[int, ...] = ()
    dangling: tuple[int, ...] = ()  # a caption does not end on these
    marks: tuple[int, ...] = ()  # punctuation
    stops: tuple[int, ...] = ()  # punctuation that ends a sentence
    pieces: tuple[int, ...] = ()  # subwords that continue a word; every other token starts one
    letter_starts: frozenset[int] = frozenset()  # subwords that start a word of letters or digits
    of: tuple[int, ...] = ()  # the word "of"
    never_before_of: tuple[int, ...] = ()
    forbid: Callable[[Sequence[int]], Iterable[int]] | None = None  # the tokens that may not follow these


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]  # without the start and the end
    logprob: float  # the mean over its tokens, the end included
    finished: bool  # False: it ran into the length limit
    reward: float = 0.0  # what the model's reward head gave it, if it was sampled from a model that has one

    @property
    def total_logprob(self) -> float:
        return self.logprob * (len(self.tokens) + 1)
