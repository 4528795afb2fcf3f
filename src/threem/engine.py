"""Features and styles in, captions out: what captioning, training, evaluation and the server share."""

import hashlib
import itertools
import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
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
from threem.errors import ConfigError, ModelError
from threem.files import StrPath
from threem.models.base import Inputs
from threem.runtime import Runtime
from threem.text.styles import find_style
from threem.text.vocabulary import PAD
from threem.vision.cache import MakeShelf, Shelf
from threem.vision.extractor import Extractor
from threem.vision.features import PhotoFeatures

log = logging.getLogger(__name__)

ROWS = {"cpu": 256, "cuda": 4096}  # beams in one search, with those that a strength adds
LARGE_VOCABULARY = 25_000  # past it there are fewer, since each row's scores take that much more memory

Wanted = tuple[int, int, int]  # a caption: its photo, its style, and which of their samples it is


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


class Engine:
    """It keeps no state between calls, so threads may share it."""

    def __init__(self, model: Model, runtime: Runtime, shelf: MakeShelf = Shelf) -> None:
        """`model` is placed on `runtime` already."""
        self.model, self.runtime, self._shelf = model, runtime, shelf

    @classmethod
    def load(cls, model: StrPath | None = None, *, device: str = "auto", precision: str = "auto") -> Self:
        runtime, loaded = Runtime.choose(device, precision), Model.load(find_model(model))
        loaded.network.place(runtime)
        return cls(loaded, runtime)

    @property
    def manifest(self) -> Manifest:
        return self.model.manifest

    @property
    def styles(self) -> list[str]:
        return self.manifest.style_names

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
        return options.model_copy(update={key: None for key in ("strength", "max_words") if changes.get(key) is None})

    def style_defaults(self, options: DecodingConfig, style: int) -> tuple[float, int]:
        """The strength and the word limit that a style gets. Pushing the neutral one would only double its rows."""
        manifest, own = self.manifest, self.manifest.styles[style]
        limit = options.max_words or own.max_words or manifest.config.decoding.max_words or manifest.word_limit(own)
        if own.name not in self._strengths:
            return 1.0, limit
        return self._strengths[own.name] if options.strength is None else options.strength, limit

    @cached_property
    def _strengths(self) -> dict[str, float]:
        return self.manifest.strengths

    def caption_features(
        self, photos: Sequence[PhotoFeatures], wanted: Sequence[tuple[int, str]], options: DecodingConfig
    ) -> list[list[Caption]]:
        """`options.n` captions for each (position in `photos`, style), from features that are made already."""
        self._check_widths(photos)
        ids = {name: index for index, name in enumerate(self.styles)}
        draws = options.n if options.sample else 1
        rows = [(photo, ids[style], draw) for photo, style in wanted for draw in range(draws)]
        lexicon = lexicon_of(self.model.vocabulary, options.ban)
        found: dict[Wanted, list[Hypothesis]] = {}
        with torch.inference_mode(), self.runtime.autocast():
            encoded = self.model.network.encode(Inputs.of(photos, self.model.vocabulary, self.runtime.device))
            for part, limit in self._searches(rows, options):
                seeds = [_seed(options, photos[photo], style, draw) for photo, style, draw in part]
                state = self._start(encoded, part, options)
                found.update(zip(part, search(state, seeds, lexicon, options, limit, self.runtime.device), strict=True))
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

    def _searches(self, wanted: list[Wanted], options: DecodingConfig) -> Iterator[tuple[list[Wanted], int]]:
        """The captions of each search, and its word limit. A few rows cost as much as one, so few share a search."""
        most = ROWS.get(self.runtime.device.type, ROWS["cpu"]) / max(1, len(self.model.vocabulary) / LARGE_VOCABULARY)
        room = int(most) // (1 if options.sample else max(options.beam, options.n))
        alike = defaultdict(list)
        for one in wanted:
            strength, limit = self.style_defaults(options, one[1])
            alike[None if 2 * len(wanted) <= room else strength, limit].append(one)
        for (shared, limit), group in alike.items():
            for part in batches(group, max(1, room if shared == 1 else room // 2)):
                yield part, limit

    def _start(self, encoded: Any, wanted: list[Wanted], options: DecodingConfig) -> State:
        device = self.runtime.device
        photo, style, _ = torch.tensor(wanted, device=device).T
        strengths = torch.tensor([float(self.style_defaults(options, one[1])[0]) for one in wanted], device=device)
        pushed = photo[strengths != 1]
        photo, style = torch.cat([photo, pushed]), torch.cat([style, torch.full_like(pushed, self.manifest.neutral)])
        state = self.model.network.start(encoded, photo, style)
        tokens, amounts = self._damping
        if amounts[style].any():
            state = Damped(state, tokens, amounts[style])
        return Guided(state, strengths) if len(pushed) else state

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

    def _check_widths(self, photos: Sequence[PhotoFeatures]) -> None:
        expected = (self.manifest.pooled_width, self.manifest.grid_width)
        for photo in photos if self.manifest.config.model.use_visual else ():
            if photo.grid.size and (found := (len(photo.pooled), photo.grid.shape[1])) != expected:
                raise ModelError(f"The model was trained on features of width {expected}, and these have {found}.")

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.manifest.config, self.runtime, shelf=self._shelf)


def batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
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
