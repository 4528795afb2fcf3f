"""The feature cache: one small file for each photo and extractor, keyed by content and settings.

An entry appears by a rename and carries a checksum. So processes share the cache without locks, a killed one
leaves no half entry, and a damaged entry reads as missing and is made again.
"""

import hashlib
import json
import os
import re
import shutil
import zlib
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from threem.files import cache_root, check_writable, write_file

Entry = dict[str, np.ndarray]


def features_folder() -> Path:
    return cache_root() / "features"


def cache_size() -> tuple[int, int]:
    """The number of entries, and the bytes on disk."""
    files = [path for cache in _caches() for path in cache.rglob("*") if path.is_file()]
    return sum(path.suffix == ".safetensors" for path in files), sum(path.stat().st_size for path in files)


def check_cache_writable() -> None:
    check_writable(features_folder() / "entry", overwrite=True)


def clear_cache() -> None:
    for cache in _caches():
        shutil.rmtree(cache)


def _caches() -> list[Path]:
    """Only folders named as ours are: `THREEM_CACHE` may point where the user keeps features of their own."""
    return [path for path in features_folder().glob("*") if re.fullmatch(r"[a-z]+-[0-9a-f]{16}", path.name)]


class FeatureCache:
    """The entries of one extractor with one set of settings."""

    def __init__(self, kind: str, settings: Mapping[str, object]) -> None:
        key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        self.folder = features_folder() / f"{kind}-{key[:16]}"

    def has(self, digest: str) -> bool:
        return os.path.exists(self._path(digest))

    def get(self, digest: str) -> Entry | None:
        """The file is mapped into memory, and only for as long as it takes to check and copy it."""
        try:
            with safetensors.safe_open(self._path(digest), "numpy") as file:
                entry = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                intact = (file.metadata() or {}).get("crc32") == _checksum(entry)
        except (OSError, TypeError, safetensors.SafetensorError):
            return None
        return entry if intact else None

    def put(self, digest: str, entry: Entry) -> None:
        entry = {name: np.ascontiguousarray(array) for name, array in entry.items()}
        write_file(Path(self._path(digest)), safetensors.numpy.save(entry, {"crc32": _checksum(entry)}), durable=False)

    def _path(self, digest: str) -> str:
        return f"{self.folder}/{digest[:2]}/{digest}.safetensors"


CacheFactory = Callable[[str, Mapping[str, object]], FeatureCache]


class MemoryCache:
    """The last few entries, in memory alone. A server keeps nothing of a photo on disk."""

    def __init__(self, size: int = 256) -> None:
        self.entries = OrderedDict[str, Entry]()
        self.size = size

    def cache(self, kind: str, settings: Mapping[str, object]) -> FeatureCache:
        return _MemoryFeatureCache(kind, settings, self)


class _MemoryFeatureCache(FeatureCache):
    def __init__(self, kind: str, settings: Mapping[str, object], memory: MemoryCache) -> None:
        super().__init__(kind, settings)
        self._memory = memory

    def get(self, digest: str) -> Entry | None:
        return self._memory.entries.get(self._path(digest))

    def put(self, digest: str, entry: Entry) -> None:
        self._memory.entries[self._path(digest)] = {name: array.copy() for name, array in entry.items()}
        if len(self._memory.entries) > self._memory.size:
            self._memory.entries.popitem(last=False)


def _checksum(entry: Entry) -> str:
    crc = 0
    for name, array in sorted(entry.items()):
        crc = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), crc))
    return str(crc)
