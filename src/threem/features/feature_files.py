"""Visual features made elsewhere: `ID.npy` (pooled) with `ID.npz` (spatial, under `feat`), or ParlAI's tensors."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from threem.errors import DataError
from threem.features.photo_features import PhotoFeatures
from threem.files import StrPath
from threem.photos.names import is_photo_name


class FeatureFiles:
    def __init__(self, folders: Sequence[StrPath]) -> None:
        self._files: defaultdict[str, list[Path]] = defaultdict(list)
        for folder in folders:
            if not os.path.isdir(folder):
                raise DataError(f"--features: {folder} is not a folder.")
            for parent, _, names in os.walk(folder, followlinks=True):
                for name in sorted(names):
                    stem, suffix = os.path.splitext(name)
                    if suffix in (".npy", ".npz", ".pt", ""):
                        self._files[os.path.splitext(stem)[0] if is_photo_name(stem) else stem].append(
                            Path(parent, name)
                        )

    def find(self, ids: Iterable[str]) -> list[Path]:
        """The files of the first of a photo's ids that has any."""
        return next((self._files[key] for key in ids if key in self._files), [])


def load_features(files: Sequence[Path]) -> PhotoFeatures:
    arrays = [_load(file) for file in files]
    vectors = [a for a in arrays if a.ndim == 1]
    grids = [a for a in arrays if a.ndim == 2]
    if len(vectors) > 1 or len(grids) > 1:
        raise DataError(f"One photo has several sets of features: {', '.join(map(str, files))}.")
    grid = grids[0] if grids else vectors[0][None]
    return PhotoFeatures(vectors[0] if vectors else grid.mean(0), grid)


def _load(file: Path) -> np.ndarray:
    """A vector (width,) or a grid (cells, width)."""
    try:
        if file.suffix == ".npz":
            with np.load(file, allow_pickle=False) as archive:
                array = archive["feat"]
        elif file.suffix == ".npy":
            array = np.load(file, allow_pickle=False)
        else:
            array = torch.load(file, map_location="cpu", weights_only=True).detach().float().numpy()
        array = np.squeeze(np.asarray(array, np.float32))
    except Exception as error:  # three loaders, each with its own errors
        raise DataError(f"{file} is not a plain array of features ({type(error).__name__}).") from error
    if not 1 <= array.ndim <= 3 or not array.size or not np.isfinite(array).all():
        raise DataError(f"{file} has the shape {array.shape}, or numbers that are not finite.")
    if array.ndim == 3 and array.shape[1] == array.shape[2] != array.shape[0]:  # channels first
        array = array.transpose(1, 2, 0)
    return array.reshape(-1, array.shape[-1]) if array.ndim == 3 else array
