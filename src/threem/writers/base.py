"""The seam between asking and writing. The command line, Python, the server and evaluation all call `Writer.write`."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from threem.config import DecodingConfig
from threem.errors import ConfigError, PhotoError
from threem.features.photo_features import PhotoFeatures
from threem.photos.loading import Photo
from threem.request import Request
from threem.text.lengths import clipped, fits
from threem.text.words import banned_words
from threem.writers.capabilities import Capabilities

log = logging.getLogger(__name__)

# Only a saved model takes features in place of a photo. Training and `evaluate --features` have nothing else.
PhotoRequest = Request[Photo | PhotoFeatures]


@dataclass(frozen=True)
class Draft:
    """A caption, before its prefix and suffix are joined to it."""

    text: str
    logprob: float | None
    finished: bool
    scene: str | None = None


@dataclass(frozen=True)
class Caption:
    text: str
    style: str
    logprob: float | None  # the mean over its tokens and its end; None where a server gives none
    finished: bool  # False: no whole caption kept to the limits, and this one is cut short or has a banned word
    image: str | None = None  # the path, where the photo was given as one
    index: int = 0  # the photo's position among those given
    scene: str | None = None  # whose line was chosen; None where the caption was written afresh

    def __str__(self) -> str:
        return self.text

    def as_record(self) -> dict[str, Any]:
        """One line of `threem caption --format jsonl`."""
        return {
            "image": self.image,
            "style": self.style,
            "caption": self.text,
            "logprob": None if self.logprob is None else round(self.logprob, 4),
            "finished": self.finished,
            "scene": self.scene,
        }


class Writer(ABC):
    """A loaded model. It keeps no state between calls, so threads may share it.

    A subclass sets the three attributes below, and implements `draft` and `score_settings`.
    """

    capabilities: Capabilities
    default_decoding: DecodingConfig
    batch_size: int  # photos that are worth sending in one call

    @abstractmethod
    def draft(self, requests: Sequence[PhotoRequest], options: DecodingConfig) -> list[list[Draft] | PhotoError]:
        """For each request, up to `options.n` drafts, the best first. Requests about one photo hold the same object."""

    @abstractmethod
    def score_settings(self, options: DecodingConfig, styles: Iterable[str]) -> list[str]:
        """The settings that a score depends on, as `name:value`."""

    def write(self, requests: Sequence[PhotoRequest], options: DecodingConfig) -> list[list[Caption] | PhotoError]:
        """For each request its captions, or the reason why its photo has none."""
        for request in requests:
            self.capabilities.check(request)
        results: list[list[Caption] | PhotoError] = []
        for request, drafts in zip(requests, self.draft(requests, options), strict=True):
            if isinstance(drafts, PhotoError):
                results.append(drafts)
            else:
                results.append([_framed(draft, request, options) for draft in drafts])
        return results

    def write_each(
        self, groups: Sequence[Sequence[PhotoRequest]], options: DecodingConfig
    ) -> list[list[Caption] | PhotoError]:
        """`write`, for requests that are grouped by photo. A group gets all of its captions, or an error."""
        results = iter(self.write([request for group in groups for request in group], options))
        joined: list[list[Caption] | PhotoError] = []
        for group in groups:
            own = [next(results) for _ in group]
            errors = [result for result in own if isinstance(result, PhotoError)]
            captions = [caption for result in own if not isinstance(result, PhotoError) for caption in result]
            joined.append(errors[0] if errors else captions)
        return joined

    def decoding(self, **changes: Any) -> DecodingConfig:
        """The model's settings with these changes, checked. A None `strength` or `max_words` is each style's own."""
        if "style" in changes:
            raise ConfigError("Unknown setting 'style'. Did you mean styles?")
        if changes.get("beam") not in (None, 1):
            self.capabilities.require("beam")
        if changes.get("beam") and changes.get("sample") is None:  # a search is asked of a model that may sample
            changes["sample"] = False
        if changes.get("candidates"):
            self.capabilities.require("candidates")
        elif changes.get("beam") and not changes["sample"]:
            changes["candidates"] = 0
        options = self.default_decoding.but(**changes)
        if changes.get("temperature") and not options.sample:
            raise ConfigError("temperature applies to sampling only; add --sample.")
        if changes.get("seed") is not None and not options.sample:
            log.warning("The seed applies to sampling only, and this search is not random. --sample draws captions.")
        if changes.get("strength") not in (None, 1):
            self._check_strength()
        banned_words(options.ban)
        return options.model_copy(update={key: None for key in ("strength", "max_words") if changes.get(key) is None})

    def scenes_to_read(self, photos: Sequence[Photo]) -> list[str | None]:
        """For each photo that this model could only guess at, such as a chart, what it is. By default there is none."""
        return [None] * len(photos)

    def warm_up(self) -> None:  # noqa: B027
        """Load now whatever would otherwise load for the first photo."""

    def _check_strength(self) -> None:
        raise ConfigError(
            "This model has no neutral style to push away from, so its strength is always 1. Use everyday."
        )


def _framed(draft: Draft, request: PhotoRequest, options: DecodingConfig) -> Caption:
    """Whatever the writer, the limits hold."""
    frame = request.frame
    within_limits = fits(draft.text, options.max_words, frame.room)
    text = draft.text if within_limits else clipped(draft.text, options.max_words, frame.room)
    finished = draft.finished and within_limits
    return Caption(frame.prefix + text + frame.suffix, request.voice, draft.logprob, finished, scene=draft.scene)
