"""Photos in, features out: from the cache where it has them, and else from the pretrained networks."""

import logging
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from PIL import Image

from threem.config import DESCRIBER, Config
from threem.disk_cache import Entry
from threem.errors import ModelError, PhotoError
from threem.features import dense_captions
from threem.features.cache import CacheFactory, FeatureCache
from threem.features.photo_features import PhotoFeatures
from threem.photos.loading import LOADER_VERSION, Photo, load_photo, photo_digest
from threem.pretrained import smolvlm
from threem.pretrained.timm_backbone import Backbone, pin_backbone
from threem.pretrained.vision_tower import VisionTower
from threem.runtime import Runtime

log = logging.getLogger(__name__)

Decoded = Mapping[str, Image.Image]  # photos that are decoded already, by their digests


class Extractor:
    """Makes the parts that `visual` and `text` ask for. `config` is the given settings, pinned."""

    def __init__(
        self,
        config: Config,
        runtime: Runtime,
        *,
        visual: bool = True,
        text: bool = True,
        cache: CacheFactory = FeatureCache,
    ) -> None:
        features = config.features
        visual = visual and config.model.use_visual
        if visual and features.backbone is None:
            raise ModelError(
                "This model was trained on features made elsewhere, by a network that is not named, so it cannot read "
                "a raw photo. Pass --features, or train with --set features.backbone=NAME to name that network."
            )
        self._use_dense = text and config.model.use_text
        self._use_tokens = visual and features.backbone == DESCRIBER
        self._use_backbone = visual and not self._use_tokens
        if self._use_backbone:
            features = pin_backbone(features)
        if self._use_dense or self._use_tokens:  # where a pinned one cannot be had, the cache goes by its stand-in
            features = features.but(describer_revision=smolvlm.open_smolvlm(features).revision)
        self.config = features
        self._runtime = runtime
        self._lock = threading.Lock()  # one set of networks, however many threads ask
        self._can_store = True
        self.batch = runtime.photo_batch

        common = {"loader": LOADER_VERSION, "precision": runtime.precision}
        of_describer = {"describer", "describer_revision"}
        self._visual = cache("backbone", common | features.model_dump(exclude=of_describer))
        self._tokens = cache("tokens", common | features.model_dump(include=of_describer))
        self._dense = cache("dense", common | features.model_dump(include=of_describer) | dense_captions.RECIPE)

    def load(self) -> None:
        """Load the networks now, and not for the first photo."""
        needs = {
            "_backbone": self._use_backbone,
            "_tower": self._use_tokens or self._use_dense,
            "_describer": self._use_dense,
        }
        for network in filter(needs.get, needs):
            getattr(self, network)

    def unload(self) -> None:
        """Give the networks' memory back. They load again if another photo needs them."""
        for network in ("_backbone", "_tower", "_describer"):
            vars(self).pop(network, None)

    def has(self, digest: str) -> bool:
        """It reads nothing. An entry that turns out damaged is made again when it is used."""
        return all(cache.has(digest) for cache in self._caches())

    def cached(self, digest: str) -> PhotoFeatures | None:
        entries = {cache: cache.get(digest) for cache in self._caches()}
        whole = {cache: entry for cache, entry in entries.items() if entry is not None}
        return self._assemble(digest, whole) if len(whole) == len(entries) else None

    def extract(self, photos: Sequence[Photo], decoded: Decoded | None = None) -> list[PhotoFeatures | PhotoError]:
        """One batch. A photo that cannot be read gives its error, and the rest go on."""
        keys: list[str | PhotoError] = []
        entries: dict[str, dict[FeatureCache, Entry]] = {}
        images: dict[str, Image.Image] = {}
        for photo in photos:
            try:
                digest = photo_digest(photo)
                if digest not in entries:
                    known = {cache: entry for cache in self._caches() if (entry := cache.get(digest))}
                    if len(known) < len(self._caches()):
                        images[digest] = (decoded or {}).get(digest) or load_photo(photo)
                    entries[digest] = known
                keys.append(digest)
            except PhotoError as error:
                keys.append(error)
        if images:
            with self._lock:
                self._fill(images, entries)
        return [key if isinstance(key, PhotoError) else self._assemble(key, entries[key]) for key in keys]

    def _caches(self) -> list[FeatureCache]:
        uses = {self._visual: self._use_backbone, self._tokens: self._use_tokens, self._dense: self._use_dense}
        return [cache for cache, used in uses.items() if used]

    def _fill(self, images: Mapping[str, Image.Image], entries: Mapping[str, dict[FeatureCache, Entry]]) -> None:
        def lacking(cache: FeatureCache) -> list[str]:
            return [digest for digest in images if cache in self._caches() and cache not in entries[digest]]

        def keep(cache: FeatureCache, digest: str, entry: Entry) -> None:
            entries[digest][cache] = entry
            self._store(cache, digest, entry)

        if unseen := lacking(self._visual):
            for digest, entry in zip(unseen, self._backbone.see([images[one] for one in unseen]), strict=True):
                keep(self._visual, digest, entry)
        undescribed = lacking(self._dense)
        unseen = []
        for digest in dict.fromkeys(lacking(self._tokens) + undescribed):
            if entry := entries[digest].get(self._tokens) or self._tokens.get(digest) or {}:
                entries[digest][self._tokens] = entry
            else:
                unseen.append(digest)
        together = 16 if self._runtime.device.type == "cuda" else 1  # one photo's patches fill a processor's cache
        for part in (unseen[start : start + together] for start in range(0, len(unseen), together)):
            seen = smolvlm.see(self._tower, [images[digest] for digest in part], self._runtime)
            for digest, cells in zip(part, seen, strict=True):
                keep(self._tokens, digest, {"tokens": cells})
        if undescribed:
            tokens = torch.from_numpy(np.stack([entries[digest][self._tokens]["tokens"] for digest in undescribed]))
            for digest, captions in zip(undescribed, self._describer.describe(tokens), strict=True):
                keep(self._dense, digest, {"lines": np.frombuffer("\0".join(captions).encode(), np.uint8)})

    def _store(self, cache: FeatureCache, digest: str, entry: Entry) -> None:
        """Captioning works without a cache. Training reads its features back, and says so itself if it cannot."""
        try:
            cache.put(digest, entry)
        except OSError as error:
            if self._can_store:
                log.warning("Cannot write to the feature cache (%s). THREEM_CACHE moves it.", error)
            self._can_store = False

    def _assemble(self, digest: str, entries: Mapping[FeatureCache, Entry]) -> PhotoFeatures:
        captions = tuple(entries[self._dense]["lines"].tobytes().decode().split("\0")) if self._use_dense else ()
        if self._use_backbone:
            return PhotoFeatures(entries[self._visual]["pooled"], entries[self._visual]["grid"], captions, digest)
        if self._use_tokens:
            tokens = entries[self._tokens]["tokens"]
            return PhotoFeatures(tokens.mean(0, dtype=np.float32), tokens, captions, digest)
        return PhotoFeatures(dense=captions, digest=digest)

    @cached_property
    def _backbone(self) -> Backbone:
        return Backbone(self.config, self._runtime)

    @cached_property
    def _tower(self) -> VisionTower:
        return smolvlm.open_smolvlm(self.config).tower(self._runtime)

    @cached_property
    def _describer(self) -> dense_captions.DenseCaptioner:
        return dense_captions.DenseCaptioner(smolvlm.open_smolvlm(self.config), self._runtime)
