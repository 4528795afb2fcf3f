"""From what a user names with `-m` to the writer for it. Nothing heavy is imported until `load`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threem.features.cache import CacheFactory, FeatureCache
from threem.files import StrPath
from threem.store.manifest import Manifest, find_model, model_name, read_manifest
from threem.writers.base import Writer
from threem.writers.capabilities import Capabilities


@dataclass(frozen=True)
class ModelSource:
    """A model that is found, and not yet loaded."""

    name: str
    capabilities: Capabilities
    identity: Any  # JSON that changes whenever the captions could
    loader: Callable[[str, str, CacheFactory], Writer]
    folder: Path | None = None
    manifest: Manifest | None = None  # of a model that threem saved

    def load(self, device: str = "auto", precision: str = "auto", cache: CacheFactory = FeatureCache) -> Writer:
        return self.loader(device, precision, cache)


def find_source(model: StrPath | None = None) -> ModelSource:
    return _saved(find_model(model))


def _saved(folder: Path) -> ModelSource:
    def load(device: str, precision: str, cache: CacheFactory) -> Writer:
        from threem.writers.local import load_local

        return load_local(folder, device, precision, cache)

    manifest = read_manifest(folder)
    return ModelSource(model_name(folder), Capabilities.of(manifest), manifest.identity(), load, folder, manifest)
