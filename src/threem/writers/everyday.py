"""The writer for `everyday` and the models taught from it. It chooses a voice's line, and has the rest written."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from threem.album import Album
from threem.config import DecodingConfig
from threem.errors import ConfigError, PhotoError
from threem.features.cache import CacheFactory
from threem.features.photo_features import PhotoFeatures
from threem.lines.choosing import LineChooser, View
from threem.lines.library import library_version, open_library
from threem.lines.viewing import Viewer
from threem.photos.loading import Photo
from threem.runtime import Runtime
from threem.store.manifest import PLAIN_STYLES, Manifest
from threem.text.styles import FACTUAL, fold_style
from threem.writers.base import Draft, PhotoRequest, Writer
from threem.writers.capabilities import Capabilities

if TYPE_CHECKING:
    from threem.writers.local.base import LocalWriter

Drafts = list[Draft] | PhotoError


class EverydayWriter(Writer):
    """Each of its two networks loads when a caption first needs it."""

    def __init__(self, folder: Path, manifest: Manifest, runtime: Runtime, cache: CacheFactory) -> None:
        self.capabilities = Capabilities.of(manifest)
        self.default_decoding = manifest.config.decoding
        self.batch_size = runtime.photo_batch
        self._folder = folder
        self._chosen_styles = manifest.chosen_styles
        self._runtime = runtime
        self._cache = cache
        self._loading = threading.Lock()
        self._language: LocalWriter | None = None

    @property
    def language(self) -> "LocalWriter":
        from threem.writers.local import load_local

        with self._loading:
            if self._language is None:
                self._language = load_local(
                    self._folder, str(self._runtime.device), self._runtime.precision, self._cache
                )
            return self._language

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(open_library(), self._runtime, self._cache)

    @cached_property
    def _chooser(self) -> LineChooser:
        return LineChooser(open_library())

    def warm_up(self) -> None:
        _ = self._viewer.tower
        self.language.warm_up()

    def scenes_to_read(self, photos: Sequence[Photo]) -> list[str | None]:
        views = self._viewer.view(photos, {})
        return [self._chooser.scene_to_read(view) if isinstance(view, View) else None for view in views]

    def score_settings(self, options: DecodingConfig, styles: Iterable[str]) -> list[str]:
        styles = list(styles)
        chosen = [f"library:{library_version()}"] if set(styles) & set(self._chosen_styles) else []
        return [*self.language.score_settings(options, styles), *chosen]

    def draft(self, requests: Sequence[PhotoRequest], options: DecodingConfig) -> list[Drafts]:
        requests = [self._as_understood(request, options) for request in requests]
        decoded: dict[str, Image.Image] = {}
        views = self._views([request for request in requests if request.voice not in PLAIN_STYLES], decoded)
        to_write = {at: one for at, one in enumerate(requests) if self._is_written(one, views.get(id(one.photo)))}
        written = dict(zip(to_write, self._write_afresh(list(to_write.values()), options, decoded), strict=True))
        results = []
        for at, request in enumerate(requests):  # in order, since each caption bears on the next
            album = request.album or Album()
            drafts = written[at] if at in written else self._choose(views[id(request.photo)], request, options, album)
            if not isinstance(drafts, PhotoError):
                album.extend(request.frame.prefix + draft.text + request.frame.suffix for draft in drafts)
            results.append(drafts)
        return results

    def _check_strength(self) -> None:
        """Its neutral style is `factual`."""

    def _as_understood(self, request: PhotoRequest, options: DecodingConfig) -> PhotoRequest:
        """The voice `Humorous` is the style `humorous`, and at strength 0 that is the neutral style."""
        styles = self.capabilities.styles
        voice = next((name for name in styles if fold_style(name) == fold_style(request.voice)), request.voice)
        return replace(request, voice=FACTUAL if options.strength == 0 and voice in self._chosen_styles else voice)

    def _views(self, requests: list[PhotoRequest], decoded: dict[str, Image.Image]) -> dict[int, View | PhotoError]:
        """By each photo's `id`, since an image cannot be hashed."""
        photos = {id(one.photo): one.photo for one in requests if not isinstance(one.photo, PhotoFeatures)}
        return dict(zip(photos, self._viewer.view(list(photos.values()), decoded), strict=True)) if photos else {}

    def _is_written(self, request: PhotoRequest, view: View | PhotoError | None) -> bool:
        """A described or taught voice is written too, unless the photo calls for respect."""
        if request.voice in PLAIN_STYLES:
            return True
        if request.voice in self._chosen_styles or not isinstance(view, View):
            return False
        return not self._chooser.is_solemn(view, request.note)

    def _write_afresh(
        self, requests: list[PhotoRequest], options: DecodingConfig, decoded: dict[str, Image.Image]
    ) -> list[Drafts]:
        return self.language.draft(requests, options, decoded) if requests else []

    def _choose(self, view: View | PhotoError, request: PhotoRequest, options: DecodingConfig, album: Album) -> Drafts:
        if isinstance(view, PhotoError):
            return view
        if not (choices := self._chooser.choose(view, request, options, album)):
            raise ConfigError("The model finds no caption: too many words are banned.")
        return [Draft(one.text, one.logprob, one.finished, one.scene) for one in choices]
