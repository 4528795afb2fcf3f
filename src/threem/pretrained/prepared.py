"""A base's linear layers in int8, kept beside its download. Rounding them anew would be most of every start."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import torch
from huggingface_hub import constants
from torch import nn

from threem.disk_cache import DiskCache
from threem.runtime import Runtime
from threem.runtime.onednn import INT8_FORMAT, Int8Linear, quantise, suits_int8


class PreparedLayers:
    """`source` holds all that the layers' weights depend on."""

    def __init__(self, kind: str, source: Mapping[str, object], runtime: Runtime) -> None:
        self._cache = DiskCache(Path(constants.HF_ASSETS_CACHE, "threem"), kind, {**source, "format": INT8_FORMAT})
        self._runtime = runtime

    def linear(self, name: str, read: Callable[[], nn.Linear], *, int8: bool) -> nn.Module:
        """The layer as it runs. `read` gives it in full precision, and is called only if that is needed."""
        int8 = int8 and self._runtime.precision == "int8"
        if int8 and (entry := self._cache.get(name)):
            return Int8Linear(**{part: torch.from_numpy(array) for part, array in entry.items()})
        linear = read()
        if not (int8 and suits_int8(linear)):
            return self._runtime.pack(linear, int8=False)
        parts = quantise(linear)
        with suppress(OSError):  # the next start is then as slow as this one
            self._cache.put(name, {part: tensor.numpy() for part, tensor in parts.items()})
        return Int8Linear(**parts)
