"""The writers for saved models: one for a fixed list of styles, and one for a model that takes prompts."""

import logging

from threem.features.cache import CacheFactory, FeatureCache
from threem.files import StrPath
from threem.runtime import Runtime
from threem.store.manifest import find_model
from threem.store.saved import Model
from threem.writers.local.base import LocalWriter
from threem.writers.local.prompted import PromptedWriter
from threem.writers.local.styled import StyledWriter

log = logging.getLogger(__name__)


def writer_for(model: Model, runtime: Runtime, cache: CacheFactory = FeatureCache) -> LocalWriter:
    """`model` is prepared for `runtime` already."""
    kind = PromptedWriter if model.manifest.architecture.takes_prompts else StyledWriter
    return kind(model, runtime, cache)


def load_local(
    model: StrPath | None = None, device: str = "auto", precision: str = "auto", cache: CacheFactory = FeatureCache
) -> LocalWriter:
    runtime = Runtime.choose(device, precision)
    loaded = Model.load(find_model(model))
    if loaded.manifest.interruption:
        log.warning("The model %s may write nonsense. %s", model, loaded.manifest.interruption)
    loaded.network.prepare(runtime)
    return writer_for(loaded, runtime, cache)
