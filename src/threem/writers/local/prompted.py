"""The writer for a prompted model: describe the photo, sample candidates after that scene, and keep the best."""

import hashlib
import logging
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from threem.config import DecodingConfig
from threem.decoding.beam_search import search
from threem.decoding.guidance import ClassifierFreeGuidance
from threem.decoding.interface import Hypothesis, State
from threem.decoding.logit_bias import LogitBias, logit_bias_tables
from threem.decoding.rules import TOKENS_A_WORD
from threem.decoding.sampling import Draw, sample
from threem.decoding.token_classes import token_classes_of
from threem.errors import first_few
from threem.features.cache import CacheFactory, FeatureCache
from threem.features.photo_features import PhotoFeatures
from threem.models.prompted.contexts import Contexts
from threem.models.prompted.network import Decoder, PromptedModel
from threem.models.prompted.prompts import plain_voice
from threem.pretrained.llama import PrefixKVCache
from threem.request import Request
from threem.runtime import Runtime
from threem.store.manifest import PLAIN_STYLES
from threem.store.saved import Model
from threem.text.notes import wrong_names
from threem.text.styles import FACTUAL, fold_style
from threem.writers.base import Draft
from threem.writers.local.base import MAX_ROWS, LocalWriter
from threem.writers.local.ranking import Brief, Candidate, candidate_of, ranked

log = logging.getLogger(__name__)

ATTEMPTS = 4  # at a request, while no candidate fits or has the note's names
MORE_DRAWS = 3  # times as many candidates in a voice as in a plain style, since fewer of them are good
DETAILED_WORDS = 14  # it writes about 21 when asked for these, and invents more details when asked for more
CHARS_A_WORD = 5.5
PHOTOS = {"cpu": 8, "cuda": 64}  # whose KV caches are held at once


@dataclass(frozen=True)
class Attempt:
    """One try at a brief. With no prompt, the caption follows the photo directly, as the scene did."""

    brief: Brief
    prompt: list[int] | None  # what follows the scene
    neutral_prompt: list[int] | None  # the same in the neutral style
    strength: float
    limit: int  # words
    seed: int
    searched: bool  # False: sampled
    draws: int  # candidates, if it is sampled

    @property
    def prompts(self) -> list[list[int] | None]:
        return [self.prompt] if self.strength == 1 else [self.prompt, self.neutral_prompt]


class BatchKey(NamedTuple):
    """What attempts must share in order to be decoded together."""

    beam_limit: int | None  # words; None if they are sampled
    cache_size: int
    guided: bool
    draws: int


class PromptedWriter(LocalWriter):
    def __init__(self, model: Model, runtime: Runtime, cache: CacheFactory = FeatureCache) -> None:
        super().__init__(model, runtime, cache)
        assert isinstance(model.network, PromptedModel)
        self._network = model.network
        self._vocabulary = model.network.base.subwords
        self._styles = {style.name: style for style in self.manifest.styles}
        self._taught = {name for adapter in self.manifest.adapters[1:] for name in adapter.styles}

    def decode(
        self, photos: Sequence[PhotoFeatures], requests: Sequence[Request[int]], options: DecodingConfig
    ) -> list[list[Draft]]:
        drafts: dict[Request[int], list[Draft]] = {}
        size = PHOTOS.get(self.runtime.device.type, PHOTOS["cpu"])
        for first in range(0, len(photos), size):
            own = [one for one in dict.fromkeys(requests) if first <= one.photo < first + size]
            renumbered = [replace(one, photo=one.photo - first, voice=self._own_name(one.voice)) for one in own]
            with torch.inference_mode(), self.runtime.autocast():
                drafts.update(
                    zip(own, self._draft_batch(photos[first : first + size], renumbered, options), strict=True)
                )
        return [drafts[one] for one in requests]

    def guess_scenes(self, captions: Sequence[str]) -> list[str]:
        """What each caption's photo may have shown."""
        network = self._network
        scenes = list[str]()
        size = PHOTOS["cpu"]
        for first in range(0, len(captions), size):
            prompts = [network.prompts.guess_scene(caption) for caption in captions[first : first + size]]
            with torch.inference_mode(), self.runtime.autocast():
                prefixes = PrefixKVCache.joined(
                    network.language.prefill(network.language.embed(one)[None]) for one in prompts
                )
                scenes += [self._vocabulary.decode(scene.tokens) for scene in self._scenes(prefixes)]
        return scenes

    def _own_name(self, voice: str) -> str:
        """The voice `Humorous` is the style `humorous`."""
        return next((name for name in self._styles if fold_style(name) == fold_style(voice)), voice)

    def _draft_batch(
        self, photos: Sequence[PhotoFeatures], requests: list[Request[int]], options: DecodingConfig
    ) -> list[list[Draft]]:
        prefixes, scenes = self._prefill_and_describe(photos)
        texts = [self._vocabulary.decode(scene.tokens) for scene in scenes]
        prompts = self._network.prompts
        contexts = Contexts(self._network.language, prefixes, [[prompts.colon, *prompts.encode(one)] for one in texts])
        briefs = [
            Brief(one, self._styles.get(one.voice), texts[one.photo], options.max_words, options.block_trigrams)
            for one in requests
        ]
        found: list[list[Candidate]] = [[] for _ in briefs]
        for at, brief in enumerate(briefs):
            if self._wants_the_scene(brief, options):
                found[at] = [candidate_of(brief.scene, scenes[brief.request.photo], brief)]
        for number in range(ATTEMPTS):
            pending = [at for at, own in enumerate(found) if sum(one.acceptable for one in own) < options.n]
            attempts = [self._attempt(briefs[at], photos, found[at], number, options) for at in pending]
            for batch in self._batches(attempts, contexts, options):
                hypotheses = self._run_attempts(contexts, [attempts[at] for at in batch], options)
                for at, own in zip(batch, hypotheses, strict=True):
                    new = [candidate_of(self._vocabulary.decode(one.tokens), one, attempts[at].brief) for one in own]
                    found[pending[at]] = ranked(found[pending[at]] + [one for one in new if one.text])
        return [_drafts(own[: options.n], brief) for own, brief in zip(found, briefs, strict=True)]

    def _prefill_and_describe(self, photos: Sequence[PhotoFeatures]) -> tuple[PrefixKVCache, list[Hypothesis]]:
        """The photos' KV caches and their scenes. In teaching, a scene may be given in place of a photo."""
        network = self._network
        if photos[0].grid.size:
            prefixes = network.prefill_photos([torch.from_numpy(photo.grid) for photo in photos])
            return prefixes, self._scenes(prefixes)
        prefixes = network.language.prefill(network.language.embed([network.prompts.no_photo] * len(photos)))
        return prefixes, [Hypothesis(tuple(network.prompts.encode(photo.scene or "")), 0.0, True) for photo in photos]

    def _scenes(self, prefixes: PrefixKVCache) -> list[Hypothesis]:
        """Always at the model's own settings, so that no flag changes what the voices are told."""
        rows = range(len(prefixes.lengths))
        config = self.manifest.config
        options = DecodingConfig(beam=config.decoding.beam)
        limit = self.manifest.word_limit(self._styles[FACTUAL])
        state = self._network.start(prefixes, rows)
        token_classes = token_classes_of(self._vocabulary)
        found = search(state, rows, token_classes, options, limit, self.runtime.device, by_total=True)
        return [max(own, key=_total_logprob, default=Hypothesis((), -math.inf, False)) for own in found]

    def _wants_the_scene(self, brief: Brief, options: DecodingConfig) -> bool:
        usual = options.beam == self.manifest.config.decoding.beam and not (options.sample or options.ban)
        return usual and options.n == 1 and brief.request.voice == FACTUAL and not brief.note and bool(brief.scene)

    def _attempt(
        self,
        brief: Brief,
        photos: Sequence[PhotoFeatures],
        earlier: list[Candidate],
        number: int,
        options: DecodingConfig,
    ) -> Attempt:
        voice = brief.request.voice
        prompts = self._network.prompts
        too_long = bool(earlier) and not any(one.acceptable for one in earlier)
        words = _length_to_ask(brief, number) if too_long else None
        if voice == "detailed" and voice not in self._taught:
            words = min(words or DETAILED_WORDS, DETAILED_WORDS)
        neutral = prompts.request(FACTUAL, brief.note, words) if brief.note or words else None
        note = "" if voice == "keywords" else brief.note
        strength, limit = self.manifest.style_defaults(options.model_copy(update={"max_words": None}), voice)
        plain = voice in PLAIN_STYLES and voice not in self._taught
        draws = options.candidates or self.manifest.config.decoding.candidates
        return Attempt(
            brief=brief,
            prompt=neutral if voice == FACTUAL else prompts.request(voice, note, words),
            neutral_prompt=neutral,
            strength=strength,
            limit=max(limit + len(brief.note.split()), options.max_words or 0),
            seed=_seed(options, photos[brief.request.photo], brief, number),
            searched=not (options.sample or earlier) and ((plain and not note) or not options.candidates),
            draws=max(draws if plain else MORE_DRAWS * draws, options.n),
        )

    def _batches(self, attempts: list[Attempt], contexts: Contexts, options: DecodingConfig) -> Iterator[list[int]]:
        """The positions of the attempts that can be decoded together."""
        alike = defaultdict(list)
        for at, one in enumerate(attempts):
            beam_limit = one.limit if one.searched else None
            cache_size = max(contexts.size(one.brief.request.photo, prompt) for prompt in one.prompts)
            alike[BatchKey(beam_limit, cache_size, one.strength != 1, one.draws)].append(at)
        for key, members in alike.items():
            rows = max(options.beam, options.n) if key.beam_limit else key.draws
            size = max(1, MAX_ROWS.get(self.runtime.device.type, MAX_ROWS["cpu"]) // max(rows, 4) // (1 + key.guided))
            for first in range(0, len(members), size):
                yield members[first : first + size]

    def _run_attempts(
        self, contexts: Contexts, attempts: list[Attempt], options: DecodingConfig
    ) -> list[list[Hypothesis]]:
        token_classes = token_classes_of(self._vocabulary, options.ban)
        device = self.runtime.device
        state = self._start(contexts, attempts)
        if attempts[0].searched:
            return search(state, range(len(attempts)), token_classes, options, attempts[0].limit, device)
        count = attempts[0].draws
        draws = []
        for row, one in enumerate(attempts):
            most_tokens = TOKENS_A_WORD * one.limit // 2 + len(one.brief.note.encode())
            draws += [Draw(row, one.seed + number, most_tokens) for number in range(count)]
        found = sample(state, draws, token_classes, options.temperature, _rewards, device)
        return [found[first : first + count] for first in range(0, len(found), count)]

    def _start(self, contexts: Contexts, attempts: list[Attempt]) -> State:
        """A row for each attempt. Under guidance, as many follow in the neutral style."""
        guided = attempts[0].strength != 1
        photos = [one.brief.request.photo for one in attempts]
        prompts = [one.prompt for one in attempts]
        voices = [one.brief.request.voice for one in attempts]
        if guided:
            photos *= 2
            prompts += [one.neutral_prompt for one in attempts]
            voices += [FACTUAL] * len(attempts)
        prefixes, places = contexts.prefill(photos, prompts)
        state: State = self._network.start(prefixes, places, voices)
        damped = [self._styles[voice].damped if voice in self._styles else {} for voice in voices]
        if any(damped):
            state = LogitBias(state, *logit_bias_tables(damped, self._vocabulary, self.runtime.device))
        if guided:
            strengths = [float(one.strength) for one in attempts]
            state = ClassifierFreeGuidance(state, torch.tensor(strengths, device=self.runtime.device))
        return state


def _total_logprob(scene: Hypothesis) -> tuple[bool, float]:
    """By the whole sentence's probability, and not its tokens' mean. Each further detail is a chance to be wrong."""
    return scene.finished, scene.total_logprob


def _length_to_ask(brief: Brief, number: int) -> int | None:
    """In words, fewer at each attempt."""
    limits = [] if brief.max_words is None else [brief.max_words - len(brief.ending.split())]
    if (room := brief.request.frame.room) is not None:
        limits.append(int((room - len(brief.ending)) / CHARS_A_WORD))
    if not limits or min(limits) > 40:
        return None
    return max(3, round(min(limits) * (1 - 0.15 * max(0, number - 1))))


def _rewards(state: State) -> Tensor:
    if isinstance(state, ClassifierFreeGuidance):
        return _rewards(state.both)[: len(state.strengths)]
    if isinstance(state, LogitBias):
        return _rewards(state.state)
    assert isinstance(state, Decoder) and state.rewards is not None
    return state.rewards


def _seed(options: DecodingConfig, photo: PhotoFeatures, brief: Brief, number: int) -> int:
    """It follows what the photo looks like, and not its bytes, so a copy with other metadata gets the same caption."""
    if options.sample and options.seed is None:
        return secrets.randbits(32)
    look = photo.grid[:, :2].argmax(0).tolist() if photo.grid.size else photo.scene
    key = f"{options.seed if options.sample else None} {look} {plain_voice(brief.request.voice)} {number}"
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4])


def _drafts(best: list[Candidate], brief: Brief) -> list[Draft]:
    if best and best[0].finished and (wrong := wrong_names(best[0].text, brief.note)):
        log.warning("The caption %r lacks or repeats this of its note: %s.", best[0].text, first_few(wrong))
    return [Draft(one.text, one.logprob, one.finished) for one in best]
