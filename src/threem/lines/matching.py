"""Which scenes are true of a photo, from its embedding and theirs.

The nearest scene is often wrong in a detail. So a small classifier, fitted on model-labelled pairs of a photo and a
scene, reads how each near scene stands against the others, and gives the probability that it is true of the photo.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from threem.errors import ModelError
from threem.files import write_file
from threem.lines.classifier import Classifier
from threem.lines.library import Library, Scene

EMBEDDINGS = "scenes.safetensors"
NEAREST = 20  # scenes that are considered, with all that are broader than them
RIDGE = 0.3
SHARP, SOFT = 0.01, 0.02  # temperatures of the softmax over cosines. SigLIP's own is 0.009


@dataclass(frozen=True)
class Match:
    scene: Scene
    cosine: float
    logit: float  # that the scene is true of the photo, and is what the photo is of
    family_size: int = 1  # the scene, and all that are under it


class SceneMatcher:
    """Scenes are numbered as in `library.visible`."""

    def __init__(self, library: Library) -> None:
        self.scenes = library.visible
        names = [scene.name for scene in self.scenes]
        self.embeddings = read_embeddings(library.folder, names)
        self._mean = self.embeddings.mean(0)
        numbers = {scene: at for at, scene in enumerate(self.scenes)}
        self._lineages = [[numbers[one] for one in library.lineage(scene)] for scene in self.scenes]
        self._parents = np.array([lineage[:2][-1] for lineage in self._lineages])  # a broadest scene is its own
        self._roots = np.array([lineage[-1] for lineage in self._lineages])
        # Each scene is paired with itself and with each broader one. A scene's *family* is all that are under it.
        self._members = np.repeat(np.arange(len(names)), [len(lineage) for lineage in self._lineages])
        self._heads = np.concatenate(self._lineages)
        self._family_sizes = np.bincount(self._heads)
        self._word_counts = np.array([len(name.split()) for name in names])

    def match(self, photo: np.ndarray, classifier: Classifier) -> list[Match]:
        """The near scenes, the nearest first."""
        cosines = self.embeddings @ photo
        near = self.near(cosines)
        found = classifier.logits(self.evidence(photo, near), self.directions(near), photo)
        logits = dict(zip(near, found.tolist(), strict=True))
        for scene in near:  # a broader scene is true whenever a narrower one is
            for broader in self._lineages[scene][1:]:
                logits[broader] = max(logits[broader], logits[scene])
        return [Match(self.scenes[at], float(cosines[at]), logits[at], int(self._family_sizes[at])) for at in near]

    def near(self, cosines: np.ndarray) -> list[int]:
        nearest = np.argsort(-cosines)[:NEAREST]
        return sorted({at for scene in nearest for at in self._lineages[scene]}, key=lambda at: (-cosines[at], at))

    def directions(self, scenes: list[int]) -> np.ndarray:
        """(scenes, width): how each differs from the mean scene. A solemn one gets no bias: no labelled photo is."""
        return np.where([[self.scenes[at].is_solemn] for at in scenes], 0, self._centred(scenes))

    def evidence(self, photo: np.ndarray, scenes: list[int]) -> np.ndarray:
        """(scenes, columns), each on a scale of about one. `scenes` are all the near ones."""
        cosines = self.embeddings @ photo
        best = cosines.max()
        family_best = np.full_like(cosines, -1)
        np.maximum.at(family_best, self._heads, cosines[self._members])
        family_mean = np.bincount(self._heads, cosines[self._members]) / self._family_sizes
        sharp, soft = (self._family_share(cosines, temperature) for temperature in (SHARP, SOFT))
        parents, roots = self._parents[scenes], self._roots[scenes]
        own = cosines[scenes]
        # How far the nearest scenes agree with this one in meaning, whichever families they are in.
        nearest = np.argsort(-cosines)[:NEAREST]
        weights = np.exp((cosines[nearest] - best) / SHARP)
        agreement = self.embeddings[scenes] @ (weights @ self.embeddings[nearest]) / weights.sum()
        # How much of the photo each explains that the others do not, by ridge regression.
        centred = self._centred(scenes)
        explained = np.linalg.solve(centred @ centred.T + RIDGE * np.eye(len(scenes)), centred @ photo)
        # How far the photo is past the boundary with this scene's strongest rival.
        distances = np.sqrt((2 - 2 * self.embeddings[scenes] @ self.embeddings[nearest].T).clip(0))
        margins = ((own[:, None] - cosines[nearest]) / (distances + 0.05)).min(1)
        columns = [
            explained * 20,
            margins * 30,
            (self.embeddings[scenes] @ self._mean - 0.7) * 10,
            (own - 0.1) / SOFT,
            np.full_like(own, (best - 0.12) / SOFT),
            (own - cosines[parents]) / SOFT,
            (own - family_best[parents]) / SOFT,
            (family_best[scenes] - best) / SOFT,
            (family_mean[scenes] - best) / SOFT,
            np.log(sharp[scenes]) / 2,
            np.log(soft[scenes]) / 2,
            np.log(sharp[parents]) / 2,
            np.log(sharp[roots]) / 2,
            np.log(self._family_sizes[scenes]) / 2,
            np.log1p((cosines > own[:, None]).sum(1)) / 2,
            (agreement - 0.8) * 10,
            parents == scenes,
            self._word_counts[scenes] / 2 - 2,
            (self._word_counts[scenes] - self._word_counts[parents]) / 2,
        ]
        return np.stack(columns, 1)

    def _centred(self, scenes: list[int]) -> np.ndarray:
        differences = self.embeddings[scenes] - self._mean
        unit: np.ndarray = differences / np.linalg.norm(differences, axis=1, keepdims=True)
        return unit

    def _family_share(self, cosines: np.ndarray, temperature: float) -> np.ndarray:
        weights = np.exp((cosines.astype(float) - cosines.max()) / temperature)
        shares: np.ndarray = np.bincount(self._heads, weights[self._members]) / weights.sum()
        return shares


def read_embeddings(folder: Path, names: list[str]) -> np.ndarray:
    """(scenes, width), of unit length."""
    stored = stored_embeddings(folder)
    if new := [name for name in names if name not in stored]:
        raise ModelError(f"The scene {new[0]!r} is new to {folder / EMBEDDINGS}. Run scripts/build_library.py.")
    embeddings = np.stack([stored[name] for name in names]).astype(np.float32)
    unit: np.ndarray = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    return unit


def stored_embeddings(folder: Path) -> dict[str, np.ndarray]:
    """By scene, at any scale."""
    try:
        with safetensors.safe_open(folder / EMBEDDINGS, "numpy") as file:
            rows = file.get_tensor("rows") * file.get_tensor("columns") + file.get_tensor("mean")
            return dict(zip(json.loads(file.metadata()["scenes"]), rows, strict=True))
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"{folder / EMBEDDINGS} is damaged: {error}.") from error


def write_embeddings(folder: Path, embeddings: dict[str, np.ndarray]) -> None:
    """In int8, around their mean and with a scale for each column, since a few columns are far larger than the rest."""
    matrix = np.stack(list(embeddings.values()))
    mean = matrix.mean(0)
    columns = np.abs(matrix - mean).max(0) / 127
    tensors = {"rows": ((matrix - mean) / columns).round().astype(np.int8), "columns": columns, "mean": mean}
    write_file(folder / EMBEDDINGS, safetensors.numpy.save(tensors, {"scenes": json.dumps(list(embeddings))}))
