"""Features and requests in, captions out: what captioning, training, evaluation and the server share."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from threem.bundle.manifest import Manifest, find_model
from threem.bundle.saved import Model
from threem.config import DecodingConfig
from threem.decoding.lexicons import lexicon_of
from threem.errors import ConfigError, ModelError
from threem.files import StrPath
from threem.models.base import CaptionModel
from threem.models.prompted.network import PromptedModel
from threem.request import Request
from threem.runtime import Runtime
from threem.text.lengths import clipped, fits
from threem.vision.cache import MakeShelf, Shelf
from threem.vision.extractor import Extractor
from threem.vision.features import PhotoFeatures
from threem.writers.base import Draft, Writer
from threem.writers.prompted import PromptedWriter
from threem.writers.styled import StyledWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Caption:
    text: str
    style: str
    logprob: float  # the mean over its tokens and its end, under the distribution that was searched
    finished: bool  # False: no whole caption fitted the length limit, and this one is cut short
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
        self.writer = _writer_for(model, runtime)

    @classmethod
    def load(cls, model: StrPath | None = None, *, device: str = "auto", precision: str = "auto") -> Self:
        runtime, loaded = Runtime.choose(device, precision), Model.load(find_model(model))
        if loaded.manifest.interruption:
            log.warning("The model %s may write nonsense. %s", model, loaded.manifest.interruption)
        loaded.network.place(runtime)
        return cls(loaded, runtime)

    @property
    def manifest(self) -> Manifest:
        return self.model.manifest

    @property
    def styles(self) -> list[str]:
        return self.manifest.style_names

    def find_styles(self, styles: Iterable[str] | str | None = None) -> list[str]:
        return self.manifest.find_voices(styles)

    def decoding(self, **changes: Any) -> DecodingConfig:
        """The model's decoding settings with these changes, checked. What each style has its own of is left None."""
        if "style" in changes:
            raise ConfigError("Unknown setting 'style'. Did you mean styles?")
        if changes.get("beam") and changes.get("sample") is None:  # a search is asked of a model that may sample
            changes["sample"] = False
        if changes.get("candidates"):
            self.manifest.check_prompted("choose among candidates")
        elif changes.get("beam") and not changes["sample"]:
            changes["candidates"] = 0
        options = self.manifest.config.decoding.but(**changes)
        if changes.get("temperature") and not options.sample:
            raise ConfigError("temperature applies to sampling only; add --sample.")
        if changes.get("seed") is not None and not options.sample:
            log.warning("The seed applies to sampling only, and this search is not random. --sample draws captions.")
        if changes.get("strength") not in (None, 1) and not self.manifest.has_neutral:
            raise ConfigError("This model has no neutral style to push away from, so its strength is always 1.")
        lexicon_of(self.model.vocabulary, options.ban)
        return options.model_copy(update={key: None for key in ("strength", "max_words") if changes.get(key) is None})

    def write(
        self, photos: Sequence[PhotoFeatures], requests: Sequence[Request], options: DecodingConfig
    ) -> list[list[Caption]]:
        """`options.n` captions for each request, from features that are made already."""
        self._check_widths(photos)
        drafts = self.writer.write(photos, requests, options)
        if not all(drafts):
            raise ConfigError("The model finds no caption: its weights are not finite, or too many words are banned.")
        return [
            [self._caption(draft, request, options) for draft in own]
            for request, own in zip(requests, drafts, strict=True)
        ]

    def _caption(self, draft: Draft, request: Request, options: DecodingConfig) -> Caption:
        """Whatever the writer, the limits hold."""
        frame, text, finished = request.frame, draft.text, draft.finished
        if not fits(text, options.max_words, frame.room):
            text = clipped(text, options.max_words, frame.room)
            finished = False
        return Caption(frame.prefix + text + frame.suffix, request.voice, draft.logprob, finished, index=request.photo)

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


def _writer_for(model: Model, runtime: Runtime) -> Writer:
    if isinstance(model.network, PromptedModel):
        return PromptedWriter(model.manifest, model.network, runtime)
    assert isinstance(model.network, CaptionModel)
    return StyledWriter(model.manifest, model.network, runtime)
