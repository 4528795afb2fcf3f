"""Photo and style in, caption out."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from threem.config import DecodingConfig
from threem.data.notes import Notes
from threem.engine import Caption, Engine, batches
from threem.errors import ConfigError, PhotoError, first_few
from threem.files import StrPath
from threem.request import Frame, Request
from threem.text.styles import FACTUAL, matching_styles
from threem.vision.features import PhotoFeatures
from threem.vision.photos import PHOTO_TYPES, Photo, photo_name, photos_under

log = logging.getLogger(__name__)


class Captioner:
    """A model, from `Captioner.load`. It keeps no state between calls, so threads may share it.

    `**decoding` is any of `beam`, `candidates`, `n`, `sample`, `seed`, `temperature`, `strength`, `max_words`, `ban`
    and `block_trigrams`. What is left out comes from the model's own defaults.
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

    def caption(self, photo: Photo, style: str | None = None, *, voice: str | None = None, **options: Any) -> Caption:
        """The best caption of a path, bytes or a PIL image. `options` are those of `caption_each`.

        With no style and no voice, it speaks `factual`, or else the first of its default styles.
        """
        if isinstance(name := photo_name(photo), str) and Path(name).is_dir():
            raise PhotoError(f"{name} is a folder; caption_many reads those.")
        if "styles" in options or "voices" in options or (style is not None and voice is not None):
            raise ConfigError("caption takes one style or one voice; caption_many takes styles and voices.")
        if voice is not None:
            return next(self.caption_many([photo], voices=[voice], **options))
        if style is None:
            [style, *_] = matching_styles(FACTUAL, self.styles) or self.default_styles
        return next(self.caption_many([photo], [style], **options))

    def caption_many(
        self, photos: Iterable[Photo] | Photo, styles: Iterable[str] | str | None = None, **options: Any
    ) -> Iterator[Caption]:
        """Captions photo by photo and style by style, batched and lazy. `options` are those of `caption_each`."""
        return itertools.chain.from_iterable(self.caption_each(photos, styles, **options))

    def caption_each(
        self,
        photos: Iterable[Photo] | Photo,
        styles: Iterable[str] | str | None = None,
        *,
        voices: Iterable[str] | str | None = None,
        note: str | None = None,
        notes: Mapping[Any, str] | None = None,
        max_chars: int | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
        on_error: Callable[[PhotoError], object] | None = None,
        **decoding: Any,
    ) -> Iterator[list[Caption]]:
        """Each photo's captions as one list. A folder stands for the photos in it.

        `voices` are described in words. `note` is for every photo, and `notes` maps a photo's path or name to its own.
        A photo that cannot be read raises `PhotoError`, unless `on_error` takes it; then the rest go on.
        """
        if "voice" in decoding:
            raise ConfigError("Unknown setting 'voice'. Did you mean voices?")
        names = self._engine.manifest.find_voices(styles, voices)
        all_notes = Notes(note, notes)
        if all_notes:
            self._engine.manifest.check_prompted("work in a note")
        frame = Frame(prefix or "", suffix or "", max_chars)
        options = self._engine.decoding(**decoding)
        given = [photos] if isinstance(photos, PHOTO_TYPES) else photos
        return self._stream(enumerate(_expand(given)), names, all_notes, frame, options, on_error)

    def _stream(
        self,
        photos: Iterable[tuple[int, Photo]],
        voices: list[str],
        notes: Notes,
        frame: Frame,
        options: DecodingConfig,
        on_error: Callable[[PhotoError], object] | None,
    ) -> Iterator[list[Caption]]:
        for batch in batches(photos, self._engine.extractor.batch):
            results = self._engine.extractor.extract([photo for _, photo in batch])
            features: list[PhotoFeatures] = []
            requests: list[Request] = []
            for (_, photo), result in zip(batch, results, strict=True):
                if isinstance(result, PhotoFeatures):
                    note = notes.of(photo_name(photo))
                    requests += [Request(len(features), voice, note, frame) for voice in voices]
                    features.append(result)
            answers = iter(self._engine.write(features, requests, options) if features else ())
            for (index, photo), result in zip(batch, results, strict=True):
                if isinstance(result, PhotoFeatures):
                    own = itertools.chain.from_iterable(itertools.islice(answers, len(voices)))
                    captions = [replace(caption, image=photo_name(photo), index=index) for caption in own]
                    _warn_of_unfinished(captions)
                    yield captions
                    continue
                error = PhotoError(str(result), photo_name(photo), index)
                if on_error is None:
                    raise error from result.__cause__
                on_error(error)


def _warn_of_unfinished(captions: list[Caption]) -> None:
    if styles := dict.fromkeys(one.style for one in captions if not one.finished):
        name = captions[0].image or f"Photo {captions[0].index + 1}"
        log.warning("%s: no whole caption fits the length limit, so it is unfinished in %s.", name, first_few(styles))


def _expand(photos: Iterable[Photo]) -> Iterator[Photo]:
    for photo in photos:
        if not isinstance(photo, PHOTO_TYPES):
            raise TypeError(f"A photo is a path, bytes or a PIL image, not {type(photo).__name__}.")
        name = photo_name(photo)
        yield from photos_under(Path(name)) if name and Path(name).is_dir() else [photo]
