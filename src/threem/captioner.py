"""Photo and style in, caption out."""

import hashlib
import itertools
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from threem.bundle.manifest import Manifest, find_model
from threem.bundle.saved import Model
from threem.config import DecodingConfig
from threem.decoding.damping import Damped
from threem.decoding.guidance import Guided
from threem.decoding.interface import Hypothesis, State
from threem.decoding.lexicons import lexicon_of
from threem.decoding.search import search
from threem.errors import ConfigError, ModelError, PhotoError
from threem.files import StrPath
from threem.models.base import Inputs
from threem.runtime import Runtime
from threem.text.styles import find_style
from threem.text.vocabulary import PAD
from threem.vision.cache import MakeShelf, Shelf
from threem.vision.extractor import Extractor
from threem.vision.features import PhotoFeatures
from threem.vision.photos import PHOTO_TYPES, Photo, photo_name, photos_under

log = logging.getLogger(__name__)

ROWS = {"cpu": 256, "cuda": 4096}  # beams in one search, with those that a strength adds
LARGE_VOCABULARY = 25_000  # past it there are fewer, since each row's scores take that much more memory


@dataclass(frozen=True)
class Caption:
    text: str
    style: str
    logprob: float  # the mean over its tokens and its end, under the distribution that was searched
    finished: bool  # False: it ran into the length limit
    image: str | None = None  # the path, where the photo was given as one
    index: int = 0  # the photo's position among those given

    def __str__(self) -> str:
        return self.text

    def as_record(self) -> dict[str, Any]:
        """One line of `threem caption --format jsonl`."""
        record = {"image": self.image, "style": self.style, "caption": self.text}
        return record | {"logprob": round(self.logprob, 4), "finished": self.finished}


class Captioner:
    """A loaded model. It keeps no state between calls, so threads may share it.

    `**decoding` is any of `beam`, `n`, `sample`, `seed`, `temperature`, `strength`, `max_words`, `ban` and
    `block_trigrams`. What is left out comes from the model's own defaults.
    """

    def __init__(self, model: Model, runtime: Runtime, shelf: MakeShelf = Shelf) -> None:
        """`model` is placed on `runtime` already."""
        self.model, self.runtime, self._shelf = model, runtime, shelf

    @classmethod
    def load(cls, model: StrPath | None = None, *, device: str = "auto", precision: str = "auto") -> Self:
        """The default model, or a bundled name, a folder, or a Hugging Face repository."""
        runtime, loaded = Runtime.choose(device, precision), Model.load(find_model(model))
        loaded.network.place(runtime)
        return cls(loaded, runtime)

    @property
    def manifest(self) -> Manifest:
        return self.model.manifest

    @property
    def styles(self) -> list[str]:
        return self.manifest.style_names

    def caption(self, photo: Photo, style: str | None = None, **decoding: Any) -> Caption:
        """The best caption of a path, bytes or a PIL image. With no style: `factual`, or else the model's first."""
        if isinstance(name := photo_name(photo), str) and Path(name).is_dir():
            raise PhotoError(f"{name} is a folder; caption_many reads those.")
        style = self.styles[self.manifest.neutral % len(self.styles)] if style is None else style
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
        names, options = self.find_styles(styles), self.decoding(**decoding)
        given = [photos] if isinstance(photos, PHOTO_TYPES) else photos
        return self._stream(enumerate(_expand(given)), names, options, on_error)

    def find_styles(self, styles: Iterable[str] | str | None = None) -> list[str]:
        """The model's own names for these styles; or, for none, those that it speaks by default."""
        asked = [styles] if isinstance(styles, str) else list(styles or ())
        if asked:
            return list(dict.fromkeys(find_style(style, self.styles) for style in asked))
        return self.manifest.handful

    def decoding(self, **changes: Any) -> DecodingConfig:
        """The model's decoding settings with these changes, checked. What each style has its own of is left None."""
        if "style" in changes:
            raise ConfigError("Unknown setting 'style'. Did you mean styles?")
        if changes.get("beam") and changes.get("sample") is None:  # a search is asked of a model that may sample
            changes["sample"] = False
        options = self.manifest.config.decoding.but(**changes)
        if changes.get("temperature") and not options.sample:
            raise ConfigError("temperature applies to sampling only; add --sample.")
        if changes.get("seed") is not None and not options.sample:
            log.warning("The seed applies to sampling only, and this search is not random. --sample draws captions.")
        if changes.get("strength") not in (None, 1) and not self.manifest.has_neutral:
            raise ConfigError("This model has no neutral style to push away from, so its strength is always 1.")
        lexicon_of(self.model.vocabulary, options.ban)
        return options.model_copy(
            update={key: changes.get(key) and getattr(options, key) for key in ("strength", "max_words")}
        )

    def style_defaults(self, options: DecodingConfig, style: int) -> tuple[float, int]:
        """The strength and the word limit that a style gets. Pushing the neutral one would only double its rows."""
        manifest, own = self.manifest, self.manifest.styles[style]
        strengths = (options.strength, own.strength, manifest.config.decoding.strength, 1.0)
        strength = next(value for value in strengths if value is not None)
        pushed = style != manifest.neutral and manifest.has_neutral
        return (
            strength if pushed else 1.0,
            options.max_words or own.max_words or manifest.config.decoding.max_words or manifest.word_limit(own),
        )

    def caption_features(
        self, photos: Sequence[PhotoFeatures], wanted: Sequence[tuple[int, str]], options: DecodingConfig
    ) -> list[list[Caption]]:
        """`options.n` captions for each (position in `photos`, style), from features that are made already."""
        self._check_widths(photos)
        ids = {name: index for index, name in enumerate(self.styles)}
        draws = options.n if options.sample else 1
        rows = [(photo, ids[style], draw) for photo, style in wanted for draw in range(draws)]
        lexicon = lexicon_of(self.model.vocabulary, options.ban)
        found: dict[tuple[int, int, int], list[Hypothesis]] = {}
        alike = defaultdict(list)
        for row in rows:
            alike[self.style_defaults(options, row[1])].append(row)
        device = self.runtime.device
        with torch.inference_mode(), self.runtime.autocast():
            encoded = self.model.network.encode(Inputs.of(photos, self.model.vocabulary, device))
            for (strength, limit), group in alike.items():
                for part in _batches(group, self._at_once(options, strength)):
                    seeds = [_seed(options, photos[photo], style, draw) for photo, style, draw in part]
                    results = search(self._start(encoded, part, strength), seeds, lexicon, options, limit, device)
                    found.update(zip(part, results, strict=True))
        if not all(found.values()):
            raise ConfigError("The model finds no caption: its weights are not finite, or too many words are banned.")
        return [
            [
                self._caption(hypothesis, ids[style], photo)
                for draw in range(draws)
                for hypothesis in found[photo, ids[style], draw][: options.n // draws]
            ]
            for photo, style in wanted
        ]

    def _at_once(self, options: DecodingConfig, strength: float) -> int:
        """Captions in one search."""
        rows = ROWS.get(self.runtime.device.type, ROWS["cpu"]) / max(1, len(self.model.vocabulary) / LARGE_VOCABULARY)
        beams = 1 if options.sample else max(options.beam, options.n)
        return max(1, int(rows) // (beams if strength == 1 else 2 * beams))

    def _start(self, encoded: Any, rows: list[tuple[int, int, int]], strength: float) -> State:
        photo, style, _ = torch.tensor(rows, device=self.runtime.device).T
        if strength != 1:
            photo, style = photo.repeat(2), torch.cat([style, torch.full_like(style, self.manifest.neutral)])
        state = self.model.network.start(encoded, photo, style)
        tokens, amounts = self._damping
        if amounts[style].any():
            state = Damped(state, tokens, amounts[style])
        return state if strength == 1 else Guided(state, len(rows), strength)

    @cached_property
    def _damping(self) -> tuple[Tensor, Tensor]:
        """The first tokens of all damped words, and each style's amounts for them; last, a nameless neutral one's."""
        words = sorted({word for voice in self.manifest.styles for word in voice.damped})
        tokens = [(self.model.vocabulary.encode(word) or [PAD])[0] for word in words]
        amounts = [[voice.damped.get(word, 0.0) for word in words] for voice in self.manifest.styles]
        device = self.runtime.device
        return torch.tensor(tokens, device=device), torch.tensor([*amounts, [0.0] * len(words)], device=device)

    def _caption(self, hypothesis: Hypothesis, style: int, photo: int) -> Caption:
        voice = self.manifest.styles[style]
        text = self.model.vocabulary.decode(hypothesis.tokens, voice.habit)
        return Caption(text, voice.name, hypothesis.logprob, hypothesis.finished, index=photo)

    def _stream(
        self,
        photos: Iterable[tuple[int, Photo]],
        styles: list[str],
        options: DecodingConfig,
        on_error: Callable[[PhotoError], object] | None,
    ) -> Iterator[list[Caption]]:
        for batch in _batches(photos, self.extractor.batch):
            results = self.extractor.extract([photo for _, photo in batch])
            good = [result for result in results if isinstance(result, PhotoFeatures)]
            wanted = list(itertools.product(range(len(good)), styles))
            answers = iter(self.caption_features(good, wanted, options) if good else ())
            for (index, photo), result in zip(batch, results, strict=True):
                if isinstance(result, PhotoFeatures):
                    own = itertools.chain.from_iterable(itertools.islice(answers, len(styles)))
                    yield [replace(caption, image=photo_name(photo), index=index) for caption in own]
                elif on_error:
                    on_error(result)
                else:
                    raise result

    def _check_widths(self, photos: Sequence[PhotoFeatures]) -> None:
        expected = (self.manifest.pooled_width, self.manifest.grid_width)
        for photo in photos if self.manifest.config.model.use_visual else ():
            if photo.grid.size and (found := (len(photo.pooled), photo.grid.shape[1])) != expected:
                raise ModelError(f"The model was trained on features of width {expected}, and these have {found}.")

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.manifest.config, self.runtime, shelf=self._shelf)


def _expand(photos: Iterable[Photo]) -> Iterator[Photo]:
    for photo in photos:
        if not isinstance(photo, PHOTO_TYPES):
            raise TypeError(f"A photo is a path, bytes or a PIL image, not {type(photo).__name__}.")
        name = photo_name(photo)
        yield from photos_under(Path(name)) if name and Path(name).is_dir() else [photo]


def _batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    stream = iter(items)
    while batch := list(itertools.islice(stream, size)):
        yield batch


def _seed(options: DecodingConfig, photo: PhotoFeatures, style: int, draw: int) -> int:
    """A sample depends on the seed, the photo and the style, and not on the other photos of the call."""
    if options.seed is None:
        return secrets.randbits(32)
    # Features from files have no digest. The last places of their numbers could differ, so only the strongest counts.
    which = photo.digest or (photo.pooled.argmax() if len(photo.pooled) else 0, photo.dense)
    return int.from_bytes(hashlib.sha256(f"{options.seed} {style} {draw} {which}".encode()).digest()[:4])
