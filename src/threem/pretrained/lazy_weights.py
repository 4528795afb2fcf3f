"""A model's tensors, each read from its file when it is asked for."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from safetensors import safe_open
from torch import Tensor


class LazyWeights(Mapping[str, Tensor]):
    """A tensor is the caller's own copy. Through a memory map, every page once read would stay resident.

    Those named in `mapped` are mapped all the same, which suits a table that is read only here and there.
    """

    def __init__(self, files: Iterable[Path], mapped: Collection[str] = ()) -> None:
        self._files = {}
        for path in files:
            file = safe_open(path, "pt", backend="pread")
            for name in file.keys():  # noqa: SIM118
                self._files[name] = safe_open(path, "pt") if name in mapped else file

    def __getitem__(self, name: str) -> Tensor:
        tensor: Tensor = self._files[name].get_tensor(name)
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)
