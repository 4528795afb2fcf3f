"""The feature cache: one small file for each photo and extractor, keyed by content and settings."""

import re
import shutil
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path

from threem.disk_cache import DiskCache, Entry
from threem.files import cache_root, check_writable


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


class FeatureCache(DiskCache):
    """The entries of one extractor with one set of settings."""

    def __init__(self, kind: str, settings: Mapping[str, object]) -> None:
        super().__init__(features_folder(), kind, settings)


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
