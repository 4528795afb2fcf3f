"""The public class. It batches photos into requests for a writer."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from threem.asking import RequestTemplate
from threem.batching import batches
from threem.config import DecodingConfig
from threem.errors import ConfigError, PhotoError, first_few
from threem.files import StrPath
from threem.photos.finding import photos_among
from threem.photos.loading import PHOTO_TYPES, Photo, photo_name
from threem.text.styles import FACTUAL, matching_styles
from threem.writers.base import Caption, PhotoRequest, Writer
from threem.writers.sources import find_source

log = logging.getLogger(__name__)

OnError = Callable[[PhotoError], object]


class Captioner:
    """A model, from `Captioner.load`. It keeps no state between calls, so threads may share it.

    `**decoding` is any of `beam`, `candidates`, `n`, `sample`, `seed`, `temperature`, `strength`, `max_words`, `ban`
    and `block_trigrams`. What is left out comes from the model's own defaults.
    """

    def __init__(self, _writer: Writer, /) -> None:
        if not isinstance(_writer, Writer):
            raise TypeError("Use Captioner.load(model).")
        self._writer = _writer

    @classmethod
    def load(
        cls, model: StrPath | None = None, *, device: str = "auto", precision: str = "auto", endpoint: str | None = None
    ) -> Self:
        """The default model, or a bundled name, a folder or a Hugging Face repository.

        With `endpoint`, the URL of an OpenAI-compatible server, `model` is a name that the server knows.
        """
        return cls(find_source(model, endpoint).load(device, precision))

    @property
    def styles(self) -> list[str]:
        return list(self._writer.capabilities.styles)

    @property
    def default_styles(self) -> list[str]:
        """Those that it speaks when none is asked for."""
        return list(self._writer.capabilities.default_styles)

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
        note_from: Iterable[str] | str = (),
        max_chars: int | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
        language: str | None = None,
        examples: StrPath | Iterable[str] | None = None,
        on_error: OnError | None = None,
        **decoding: Any,
    ) -> Iterator[list[Caption]]:
        """Each photo's captions as one list. A folder stands for the photos in it.

        `voices` are described in words. `note` is for every photo, and `notes` maps a photo's path or name to its own.
        `note_from` adds the "place" or the "date" that a photo's metadata gives.
        `examples` are captions whose voice to follow, or a file of them.
        A photo that cannot be read raises `PhotoError`, unless `on_error` takes it; then the rest go on.
        """
        if "voice" in decoding:
            raise ConfigError("Unknown setting 'voice'. Did you mean voices?")
        template = RequestTemplate.checked(
            self._writer.capabilities,
            styles,
            voices,
            note=note,
            notes=notes,
            note_from=note_from,
            max_chars=max_chars,
            prefix=prefix,
            suffix=suffix,
            language=language,
            examples=examples,
        )
        options = self._writer.decoding(**decoding)
        given = [photos] if isinstance(photos, PHOTO_TYPES) else photos
        return stream_captions(self._writer, _expand(given), template.requests_for, options, on_error)


def stream_captions(
    writer: Writer,
    photos: Iterable[Photo],
    requests_for: Callable[[Photo], list[PhotoRequest]],
    options: DecodingConfig,
    on_error: OnError | None,
) -> Iterator[list[Caption]]:
    """Each photo's captions, a batch at a time."""
    for batch in batches(enumerate(photos), writer.batch_size):
        results = writer.write_each([requests_for(photo) for _, photo in batch], options)
        for (index, photo), result in zip(batch, results, strict=True):
            if isinstance(result, PhotoError):
                error = PhotoError(str(result), photo_name(photo), index)
                if on_error is None:
                    raise error from result.__cause__
                on_error(error)
                continue
            captions = [replace(caption, image=photo_name(photo), index=index) for caption in result]
            _warn_of_unfinished(captions)
            yield captions


def _warn_of_unfinished(captions: list[Caption]) -> None:
    if styles := dict.fromkeys(one.style for one in captions if not one.finished):
        name = captions[0].image or f"Photo {captions[0].index + 1}"
        log.warning("%s: no whole caption keeps to the limits, so it is unfinished in %s.", name, first_few(styles))


def _expand(photos: Iterable[Photo]) -> Iterator[Photo]:
    for photo in photos:
        if not isinstance(photo, PHOTO_TYPES):
            raise TypeError(f"A photo is a path, bytes or a PIL image, not {type(photo).__name__}.")
        name = photo_name(photo)
        yield from photos_among([name]) if name and Path(name).is_dir() else [photo]
