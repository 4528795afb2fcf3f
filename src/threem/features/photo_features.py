"""What is known about a photo before a decoder sees it."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

DENSE_CAPTIONS = 5


@dataclass(frozen=True)
class PhotoFeatures:
    """A part that the model does not use is left empty."""

    pooled: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float16))  # (width,)
    grid: np.ndarray = field(
        default_factory=lambda: np.zeros((0, 0), np.float16)
    )  # (cells, width): a CNN's grid, or image tokens
    dense: tuple[str, ...] = ()
    digest: str = ""  # of the photo, where the features were made from one
    scene: str | None = None  # words in place of the photo, in learning from sentences alone


class Features(Protocol):
    """The features of a data set's photos, by name."""

    def __getitem__(self, image: str, /) -> PhotoFeatures: ...
