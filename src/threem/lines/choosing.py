"""From the scenes that fit a photo to its line: true first, then new to the album, and then as narrow as can be."""

import math
import random
import secrets
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from threem.album import Album, words_of
from threem.config import DecodingConfig
from threem.lines.library import RESPECTFUL, Library, Scene
from threem.lines.markedness import markedness
from threem.lines.matching import Match
from threem.lines.notes import solemn_scene_of, with_note
from threem.request import Request
from threem.text.lengths import fits
from threem.text.word_kinds import FUNCTION
from threem.text.words import banned_words, split_words

# These were chosen on the validation albums. The first three are probabilities that a scene is true of the photo.
LIKELY = 0.55  # below it, any likely scene comes first, however vague
POSSIBLE = 0.3  # below it, a line that is true of any photo is better
PERHAPS_SOLEMN = 0.2  # above it, no voice jokes
SOLEMN_GAP = 0.035  # in cosine. A solemn scene that is further behind the nearest one is a passing likeness
SURE_LOGIT = 4.0  # more makes a line no truer
BREADTH_COST = 0.45  # in logits, times the logarithm of a scene's family size
VAGUENESS_COST = 0.8
NOTE_LOGIT = 2.0  # for a near scene that the photo's note names
SPARE_COST = 1.0
LEAST_LOGPROB = -1e-4  # so that it is below zero when it is rounded, too


@dataclass(frozen=True)
class View:
    """What is known of one photo."""

    matches: Sequence[Match]  # the nearest first
    embedding: np.ndarray


@dataclass(frozen=True)
class Choice:
    text: str  # with the note
    scene: str
    logprob: float  # that the scene is true of the photo
    finished: bool


class LineChooser:
    def __init__(self, library: Library) -> None:
        self._library = library

    def is_solemn(self, view: View, note: str) -> bool:
        return bool(self._solemn_scenes(view, note))

    def scene_to_read(self, view: View) -> str | None:
        """The scene, if the photo is likely a chart, a screenshot or the like."""
        likely = (match.scene for match in view.matches if _probability(match) >= LIKELY)
        return next((scene.name for scene in likely if scene.needs_reading), None)

    def choose(self, view: View, request: Request[Any], options: DecodingConfig, album: Album) -> list[Choice]:
        """Up to `options.n` different lines. When all that fit are in the album, those that were used longest ago."""
        banned = banned_words(options.ban)
        fresh: list[Choice] = []
        used: list[tuple[bool, int, Choice]] = []
        unfit: list[Choice] = []
        for line, match in self._lines(view, request, options):
            text = with_note(line, request.note)
            choice = Choice(text, match.scene.name, min(math.log(_probability(match)), LEAST_LOGPROB), True)
            if _has_any(line, banned):
                continue
            if not fits(text, options.max_words, request.frame.room):
                unfit.append(replace(choice, finished=False))
            elif (last_use := album.last_use(line)) is not None:
                used.append((match.scene is self._library.any_photo, last_use, choice))
            else:
                fresh.append(choice)
                if len(fresh) == options.n:
                    break
        again = [choice for *_, choice in sorted(used, key=lambda one: one[:2])]
        chosen = (fresh + again)[: options.n] or sorted(unfit, key=lambda one: len(one.text))[:1]
        return [replace(one, finished=False) for one in chosen] if _has_any(request.note, banned) else chosen

    def _lines(self, view: View, request: Request[Any], options: DecodingConfig) -> Iterator[tuple[str, Match]]:
        """Every line that may be used, the best first."""
        solemn = self._solemn_scenes(view, request.note)
        voice = RESPECTFUL if solemn else request.voice
        rng = random.Random(_seed(view, request.voice, options)) if options.sample else None
        push = 0.0 if solemn or options.strength is None else options.strength - 1
        for tier in solemn or self._tiers(view, request.note):
            scored = []
            for match in tier:
                merit = _merit(match)
                spare = match.scene.spare_lines(voice)
                for line in match.scene.lines(voice):
                    score = merit - SPARE_COST * (line in spare) + _preference(line, view) / 100
                    if push:
                        score += push * markedness(self._library, line, voice)
                    if rng:  # the Gumbel trick: sorting by this draws in proportion to exp(score / temperature)
                        score = score / options.temperature - math.log(rng.expovariate(1))
                    scored.append((score, line, match))
            yield from ((line, match) for _, line, match in sorted(scored, key=lambda one: -one[0]))

    def _tiers(self, view: View, note: str) -> list[list[Match]]:
        """No flag takes a line from a later tier while an earlier one has a new one."""
        matches = [_believing(match, note) for match in view.matches if not match.scene.is_solemn]
        likely = [match for match in matches if _probability(match) >= LIKELY]
        possible = [match for match in matches if POSSIBLE <= _probability(match) < LIKELY]
        return [likely, possible, [self._fallback(self._library.any_photo, view)]]

    def _solemn_scenes(self, view: View, note: str) -> list[list[Match]]:
        """The tiers for a photo at which no voice may joke, and none for any other."""
        near = (match for match in view.matches if match.cosine >= view.matches[0].cosine - SOLEMN_GAP)
        seen = sorted((match for match in near if match.scene.is_solemn), key=lambda match: -match.logit)
        noted = solemn_scene_of(note, self._library)
        nearest = view.matches[0].scene.is_solemn
        if not (noted or nearest or (seen and _probability(seen[0]) >= PERHAPS_SOLEMN)):
            return []
        tiers = [[match] for match in seen if _probability(match) >= LIKELY]
        return [
            *tiers,
            *([self._fallback(scene, view)] for scene in dict.fromkeys((noted, self._library.any_photo)) if scene),
        ]

    @staticmethod
    def _fallback(scene: Scene, view: View) -> Match:
        """It has the logit of the likeliest scene, so a low `logprob` still marks a photo that was not recognised."""
        return Match(scene, 0.0, max(match.logit for match in view.matches))


def _probability(match: Match) -> float:
    return 1 / (1 + math.exp(-match.logit))


def _merit(match: Match) -> float:
    """A line is more often a keeper the surer its scene is, and the narrower."""
    breadth = BREADTH_COST * math.log(match.family_size) + VAGUENESS_COST * match.scene.is_vague
    return min(match.logit, SURE_LOGIT) - breadth


def _believing(match: Match, note: str) -> Match:
    named = note and _stems(match.scene.name) <= _stems(note)
    return replace(match, logit=match.logit + NOTE_LOGIT) if named else match


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s") for word in words_of(text) if word not in FUNCTION}


def _preference(line: str, view: View) -> float:
    """From 0 to 1, among a scene's lines.

    Each line reads one coordinate of the photo. So photos that are captioned apart tend to get different lines, while a
    copy that was turned or saved again gets the same one.
    """
    return 0.5 + math.tanh(view.embedding[zlib.crc32(line.encode()) % len(view.embedding)]) / 2


def _has_any(text: str, words: set[str]) -> bool:
    return bool(words) and any(word in words or word.partition("'")[0] in words for word in _parts(text))


def _parts(text: str) -> list[str]:
    """Its words and marks, and the parts of its hyphenated words."""
    return [*words_of(text), *split_words(text.lower())]


def _seed(view: View, voice: str, options: DecodingConfig) -> str:
    if options.seed is None:
        return secrets.token_hex()
    return f"{options.seed} {voice} {view.matches[0].scene.name} {view.embedding.argmax()}"
