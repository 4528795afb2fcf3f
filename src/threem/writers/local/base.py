"""What the writers for saved models share: from photos to their features, through the cache."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from threem.config import DecodingConfig
from threem.errors import ConfigError, ModelError, PhotoError
from threem.features.cache import CacheFactory, FeatureCache
from threem.features.extractor import Decoded, Extractor
from threem.features.photo_features import PhotoFeatures
from threem.request import Request
from threem.runtime import Runtime
from threem.store.saved import Model
from threem.writers.base import Draft, PhotoRequest, Writer
from threem.writers.capabilities import Capabilities

MAX_ROWS = {"cpu": 256, "cuda": 4096}  # decoded at once


class LocalWriter(Writer):
    def __init__(self, model: Model, runtime: Runtime, cache: CacheFactory = FeatureCache) -> None:
        """`model` is prepared for `runtime` already."""
        self.model = model
        self.manifest = model.manifest
        self.runtime = runtime
        self.capabilities = Capabilities.of(model.manifest)
        self.default_decoding = model.manifest.config.decoding
        self.batch_size = runtime.photo_batch
        self._cache = cache

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.manifest.config, self.runtime, cache=self._cache)

    @abstractmethod
    def decode(
        self, photos: Sequence[PhotoFeatures], requests: Sequence[Request[int]], options: DecodingConfig
    ) -> list[list[Draft]]:
        """Here a request's photo is its position in `photos`."""

    def draft(
        self, requests: Sequence[PhotoRequest], options: DecodingConfig, decoded: Decoded | None = None
    ) -> list[list[Draft] | PhotoError]:
        extracted = self._extract(requests, decoded)
        errors = {key: one for key, one in extracted.items() if isinstance(one, PhotoError)}
        features = {key: one for key, one in extracted.items() if isinstance(one, PhotoFeatures)}
        self._check_widths(features.values())
        positions = {key: position for position, key in enumerate(features)}
        readable = [one.about(positions[id(one.photo)]) for one in requests if id(one.photo) in features]
        drafts = self.decode(list(features.values()), readable, options) if readable else []
        if not all(drafts):
            raise ConfigError("The model finds no caption: its weights are not finite, or too many words are banned.")
        remaining = iter(drafts)
        return [errors.get(id(one.photo)) or next(remaining) for one in requests]

    def score_settings(self, options: DecodingConfig, styles: Iterable[str]) -> list[str]:
        """Where the styles differ in a setting, it lists each value."""
        styles = list(styles)
        strengths, limits = zip(*(self.manifest.style_defaults(options, style) for style in styles), strict=True)
        parts = [
            f"sample:t={options.temperature:g},seed={options.seed}" if options.sample else f"beam:{options.beam}",
            "strength:" + ",".join(f"{strength:g}" for strength in sorted(set(strengths))),
            "max_words:" + ",".join(str(limit) for limit in sorted(set(limits))),
            f"precision:{self.runtime.precision}",
        ]
        if options.candidates:
            parts.append(f"candidates:{options.candidates}")
        if options.ban:
            parts.append(f"ban:{','.join(options.ban)}")
        if not options.block_trigrams:
            parts.append("trigrams:free")
        if damped := sum(len(style.damped) for style in self.manifest.styles if style.name in styles):
            parts.append(f"damped:{damped}")
        return parts

    def warm_up(self) -> None:
        self.extractor.load()

    def _check_strength(self) -> None:
        if not self.manifest.has_neutral:
            super()._check_strength()

    def _extract(
        self, requests: Sequence[PhotoRequest], decoded: Decoded | None = None
    ) -> dict[int, PhotoFeatures | PhotoError]:
        """By each photo's `id`, since an image cannot be hashed."""
        photos = {id(request.photo): request.photo for request in requests}
        raw = {key: photo for key, photo in photos.items() if not isinstance(photo, PhotoFeatures)}
        made = dict(zip(raw, self.extractor.extract(list(raw.values()), decoded), strict=True)) if raw else {}
        return {key: photo if isinstance(photo, PhotoFeatures) else made[key] for key, photo in photos.items()}

    def _check_widths(self, photos: Iterable[PhotoFeatures]) -> None:
        if not self.manifest.config.model.use_visual:
            return
        expected = (self.manifest.pooled_width, self.manifest.grid_width)
        for photo in photos:
            if photo.grid.size and (found := (len(photo.pooled), photo.grid.shape[1])) != expected:
                raise ModelError(f"The model was trained on features of width {expected}, and these have {found}.")
