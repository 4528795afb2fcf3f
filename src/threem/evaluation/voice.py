"""How well a taught voice was caught, on examples that it never saw."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from threem.captioner import Captioner
from threem.data import Row
from threem.errors import SetupError
from threem.evaluation.split import caption_rows
from threem.features.photo_features import Features
from threem.metrics.overlap import cider_d
from threem.metrics.ptb import tokenise
from threem.metrics.style import StyleJudge, check_judge
from threem.text.signatures import habits_of, phrases
from threem.text.styles import FACTUAL
from threem.text.words import join_words, split_words
from threem.writers.local.base import LocalWriter

log = logging.getLogger(__name__)

JUDGE_PHOTOS = 60  # whose plain captions the judge learns to tell the examples from


@dataclass(frozen=True)
class HeldOut:
    example: str
    caption: str
    image: str | None = None
    scene_words: str | None = None  # what the model was given in its place, for a voice from sentences alone


@dataclass(frozen=True)
class VoiceReport:
    """Shares are in per cent."""

    held_out: tuple[HeldOut, ...]
    habits: dict[str, float]  # each phrase that most examples have, and the share of the captions that have it
    in_voice: dict[str, float]  # the share that a classifier takes for the voice, of "captions", "examples", "plain"
    cider: dict[str, float]  # against the held-out examples, of "captions" and "plain"
    photos: dict[str, str] = field(default_factory=dict)  # real photos and their captions, where the examples had none

    @property
    def caught(self) -> bool:
        """False where the examples have a clear voice, and the captions mostly lack it."""
        judged = self.in_voice.get("captions", 100) >= self.in_voice.get("examples", 0) / 2
        return judged and max(self.habits.values(), default=100) >= 50


def report_voice(
    writer: LocalWriter, features: Features, learn: list[Row], held: list[Row], *, report_photos: Sequence[Path] | None
) -> VoiceReport:
    """Plain captions are the model's own in its neutral style. They need photos, and a model that has `factual`.

    Where the examples have no photos, habits are counted on the photos `stand_ins`. A held-out sentence would give
    its own names away to the model.
    """
    with_photos = report_photos is None
    examples = defaultdict(list)
    style = learn[0].style
    for row in held:
        examples[row.image].append(row.caption)

    def captions(images: Sequence[str], name: str, **decoding: int) -> list[str]:
        rows = [Row(image, "", name) for image in images]
        options = writer.decoding(n=1, **decoding)
        return [one.text for one in caption_rows(writer, features, rows, options)]

    written = {"captions": captions(list(examples), style)}
    of_photos = Captioner(writer).caption_many(
        report_photos or (), style, n=1, on_error=lambda error: log.warning("%s", error)
    )
    photos = {str(one.image): one.text for one in of_photos}
    counted = list(photos.values()) or written["captions"]
    shared = [_from_its_tag(habit) for habit in habits_of([row.caption for row in learn])] if counted else []
    habits = {join_words(habit): 100 * fmean(habit in phrases(text) for text in counted) for habit in shared}
    in_voice: dict[str, float] = {}
    if with_photos and examples and writer.manifest.neutral < len(writer.capabilities.styles):
        neutral = writer.capabilities.styles[writer.manifest.neutral]
        written["plain"] = captions(list(examples), neutral, beam=1)
        plain = captions(list(dict.fromkeys(row.image for row in learn))[:JUDGE_PHOTOS], neutral, beam=1)
        judged = written | {"examples": [texts[0] for texts in examples.values()]}
        in_voice = _judge([row.caption for row in learn], plain, judged)
    references = [[tokenise(text) for text in texts] for texts in examples.values()]
    cider = {
        name: 100 * float(cider_d([tokenise(text) for text in texts], references).mean())
        for name, texts in (written.items() if with_photos and len(examples) > 1 else ())
    }
    shown = (
        HeldOut(texts[0], caption, image) if with_photos else HeldOut(texts[0], caption, None, features[image].scene)
        for (image, texts), caption in zip(examples.items(), written["captions"], strict=True)
    )
    return VoiceReport(tuple(shown), habits, in_voice, cider, photos)


def _from_its_tag(habit: tuple[str, ...]) -> tuple[str, ...]:
    """The full stop before a hashtag is no part of it."""
    return habit[1:] if len(habit) > 1 and habit[0] in (".", "!") and habit[1].startswith("#") else habit


def _judge(examples: list[str], plain: list[str], judged: dict[str, list[str]]) -> dict[str, float]:
    """It reads marks and emoji too, which the metrics' tokeniser drops."""
    try:
        check_judge()
    except SetupError:
        return {}

    def words(texts: list[str]) -> list[list[str]]:
        return [split_words(text.lower()) for text in texts]

    judge = StyleJudge({"voice": words(examples), FACTUAL: words(plain)})
    return {name: 100 * float(judge.is_styled("voice", words(texts)).mean()) for name, texts in judged.items()}
