"""Whether a scene that is near to a photo is true of it. `scripts/build_library.py` fits it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors
import safetensors.numpy

from threem.errors import ModelError
from threem.files import write_file

FILE = "scenes.classifier.safetensors"
MOST_BIAS = 0.75  # so that a subject that the labelled photos lack, such as pottery, is not written off


@dataclass(frozen=True)
class Classifier:
    """Its logit has three terms: a hidden layer on `SceneMatcher.evidence`, a bias for the scene, and a bilinear term.

    The last two read the scene's embedding and not its name, so they serve for a scene that no label has too.
    """

    hidden_weights: np.ndarray  # (evidence, hidden)
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray
    scene_weights: np.ndarray  # (width,): some kinds of scene are near to many photos that they are not true of
    mean_photo: np.ndarray
    photo_factors: np.ndarray  # (width, rank)
    scene_factors: np.ndarray  # (width, rank)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            tensors = safetensors.numpy.load_file(folder / FILE)
            return cls(**{name: array.astype(np.float32) for name, array in tensors.items()})
        except (OSError, TypeError, safetensors.SafetensorError) as error:
            raise ModelError(f"{folder / FILE} is damaged: {error}.") from error

    def save(self, folder: Path) -> None:
        tensors = {name: np.ascontiguousarray(array, np.float16) for name, array in asdict(self).items()}
        write_file(folder / FILE, safetensors.numpy.save(tensors))

    def logits(self, evidence: np.ndarray, directions: np.ndarray, photo: np.ndarray) -> np.ndarray:
        hidden = np.tanh(evidence @ self.hidden_weights + self.hidden_bias)
        bias = (directions @ self.scene_weights).clip(-MOST_BIAS, MOST_BIAS)
        look = (photo - self.mean_photo) / np.linalg.norm(photo - self.mean_photo)
        bilinear = directions @ (self.scene_factors @ (look @ self.photo_factors))
        logits: np.ndarray = hidden @ self.output_weights + self.output_bias + bias + bilinear
        return logits
