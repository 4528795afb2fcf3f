"""What a writer is asked, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from threem.config import DecodingConfig
from threem.request import Request
from threem.vision.features import PhotoFeatures

ROWS = {"cpu": 256, "cuda": 4096}  # decoded at once


@dataclass(frozen=True)
class Draft:
    """A caption, before its prefix and suffix are joined to it."""

    text: str
    logprob: float
    finished: bool  # it is whole, and within the request's limits


class Writer(Protocol):
    def write(
        self, photos: Sequence[PhotoFeatures], requests: Sequence[Request], options: DecodingConfig
    ) -> list[list[Draft]]:
        """For each request, `options.n` drafts, the best first. There are fewer where no more can be found."""
