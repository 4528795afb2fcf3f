"""Photo and style in, caption out."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from threem.config import DecodingConfig
from threem.engine import Caption, Engine, batches
from threem.errors import ConfigError, PhotoError
from threem.files import StrPath
from threem.text.styles import FACTUAL, matching_styles
from threem.vision.features import PhotoFeatures
from threem.vision.photos import PHOTO_TYPES, Photo, photo_name, photos_under


class Captioner:
    """A model, from `Captioner.load`. It keeps no state between calls, so threads may share it.

    `**decoding` is any of `beam`, `n`, `sample`, `seed`, `temperature`, `strength`, `max_words`, `ban` and
    `block_trigrams`. What is left out comes from the model's own defaults.
    """

    def __init__(self, _engine: Engine, /) -> None:
        if not isinstance(_engine, Engine):
            raise TypeError("Use Captioner.load(model).")
        self._engine = _engine

    @classmethod
    def load(cls, model: StrPath | None = None, *, device: str = "auto", precision: str = "auto") -> Self:
        """The default model, or a bundled name, a folder, or a Hugging Face repository."""
        return cls(Engine.load(model, device=device, precision=precision))

    @property
    def styles(self) -> list[str]:
        return self._engine.styles

    @property
    def default_styles(self) -> list[str]:
        """Those that it speaks when none is asked for."""
        return self._engine.find_styles()

    def caption(self, photo: Photo, style: str | None = None, **decoding: Any) -> Caption:
        """The best caption of a path, bytes or a PIL image. With no style: `factual`, or the first default one."""
        if isinstance(name := photo_name(photo), str) and Path(name).is_dir():
            raise PhotoError(f"{name} is a folder; caption_many reads those.")
        if "styles" in decoding:
            raise ConfigError("caption takes one style; caption_many takes styles.")
        if style is None:
            [style, *_] = matching_styles(FACTUAL, self.styles) or self.default_styles
        return next(self.caption_many([photo], [style], **decoding))

    def caption_many(
        self,
        photos: Iterable[Photo] | Photo,
        styles: Iterable[str] | str | None = None,
        *,
        on_error: Callable[[PhotoError], object] | None = None,
        **decoding: Any,
    ) -> Iterator[Caption]:
        """Captions photo by photo and style by style, batched and lazy. A folder stands for the photos in it.

        A photo that cannot be read raises `PhotoError`, unless `on_error` takes it; then the rest go on.
        """
        return itertools.chain.from_iterable(self.caption_each(photos, styles, on_error=on_error, **decoding))

    def caption_each(
        self,
        photos: Iterable[Photo] | Photo,
        styles: Iterable[str] | str | None = None,
        *,
        on_error: Callable[[PhotoError], object] | None = None,
        **decoding: Any,
    ) -> Iterator[list[Caption]]:
        """Like `caption_many`, with each photo's captions together in one list."""
        names, options = self._engine.find_styles(styles), self._engine.decoding(**decoding)
        given = [photos] if isinstance(photos, PHOTO_TYPES) else photos
        return self._stream(enumerate(_expand(given)), names, options, on_error)

    def _stream(
        self,
        photos: Iterable[tuple[int, Photo]],
        styles: list[str],
        options: DecodingConfig,
        on_error: Callable[[PhotoError], object] | None,
    ) -> Iterator[list[Caption]]:
        for batch in batches(photos, self._engine.extractor.batch):
            results = self._engine.extractor.extract([photo for _, photo in batch])
            good = [result for result in results if isinstance(result, PhotoFeatures)]
            wanted = list(itertools.product(range(len(good)), styles))
            answers = iter(self._engine.caption_features(good, wanted, options) if good else ())
            for (index, photo), result in zip(batch, results, strict=True):
                if isinstance(result, PhotoFeatures):
                    own = itertools.chain.from_iterable(itertools.islice(answers, len(styles)))
                    yield [replace(caption, image=photo_name(photo), index=index) for caption in own]
                    continue
                error = PhotoError(str(result), photo_name(photo), index)
                if on_error is None:
                    raise error from result.__cause__
                on_error(error)


def _expand(photos: Iterable[Photo]) -> Iterator[Photo]:
    for photo in photos:
        if not isinstance(photo, PHOTO_TYPES):
            raise TypeError(f"A photo is a path, bytes or a PIL image, not {type(photo).__name__}.")
        name = photo_name(photo)
        yield from photos_under(Path(name)) if name and Path(name).is_dir() else [photo]
