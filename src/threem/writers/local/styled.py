"""The writer for a model with a fixed list of styles: one search, of many photos and styles at once."""

import hashlib
import itertools
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from threem.config import DecodingConfig
from threem.decoding.beam_search import search
from threem.decoding.guidance import ClassifierFreeGuidance
from threem.decoding.interface import Hypothesis, State
from threem.decoding.logit_bias import LogitBias, logit_bias_tables
from threem.decoding.token_classes import token_classes_of
from threem.errors import PhotoError
from threem.features.photo_features import PhotoFeatures
from threem.models.base import CaptionModel, Inputs
from threem.request import Request
from threem.text.lengths import clipped, ends_loosely, fits
from threem.text.vocabulary import END, PAD, START
from threem.writers.base import Draft, PhotoRequest
from threem.writers.local.base import MAX_ROWS, LocalWriter

LARGE_VOCABULARY = 25_000  # past it a search has fewer rows, since each row's scores take that much more memory
ATTEMPTS = 3  # at a caption of fewer characters, each with a lower limit on its words

Wanted = tuple[int, int, int]  # a caption: its photo, its style, and which of their samples it is


class StyledWriter(LocalWriter):
    @property
    def _network(self) -> CaptionModel:
        assert isinstance(self.model.network, CaptionModel)
        return self.model.network

    @cached_property
    def _style_ids(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.manifest.style_names)}

    def decode(
        self, photos: Sequence[PhotoFeatures], requests: Sequence[Request[int]], options: DecodingConfig
    ) -> list[list[Draft]]:
        """The search counts words. So a caption with too many characters is searched again, with fewer words."""
        with torch.inference_mode(), self.runtime.autocast():
            encoded = self._network.encode(Inputs.of(photos, self.model.vocabulary, self.runtime.device))
            drafts = self._search(encoded, photos, requests, options)
            limits = {
                at: len(clipped(own[0].text, None, request.frame.room).split())
                for at, (request, own) in enumerate(zip(requests, drafts, strict=True))
                if own and not fits(own[0].text, None, request.frame.room)
            }
            for _ in range(ATTEMPTS):
                for limit in set(limits.values()):
                    members = [at for at in limits if limits[at] == limit]
                    shorter = options.model_copy(update={"max_words": limit})
                    found = self._search(encoded, photos, [requests[at] for at in members], shorter)
                    for at, own in zip(members, found, strict=True):
                        drafts[at] = own or drafts[at]
                limits = {at: limit - 1 for at, limit in limits.items() if limit > 1 and not drafts[at][0].finished}
        return drafts

    def undamped(self) -> "StyledWriter":
        manifest = self.manifest.but(styles=[style.but(damped={}) for style in self.manifest.styles])
        return StyledWriter(replace(self.model, manifest=manifest), self.runtime, self._cache)

    def style_ratios(self, request: PhotoRequest, captions: Sequence[str]) -> list[float]:
        """For each caption of the photo, its log-probability in the request's style less that in the neutral one."""
        [photo] = self._extract([request]).values()
        if isinstance(photo, PhotoError):
            raise photo
        device = self.runtime.device
        rows = [torch.tensor([START, *self.model.vocabulary.encode(caption), END]) for caption in captions]
        tokens = pad_sequence(rows * 2, batch_first=True, padding_value=PAD).to(device)
        styles = torch.tensor([self._style_ids[request.voice], self.manifest.neutral], device=device)
        styles = styles.repeat_interleave(len(captions))
        totals = torch.zeros(len(tokens), device=device)
        with torch.inference_mode(), self.runtime.autocast():
            encoded = self._network.encode(Inputs.of([photo], self.model.vocabulary, device))
            state = self._network.start(encoded, torch.zeros_like(styles), styles)
            for read, expected in itertools.pairwise(tokens.T):
                logprobs, state = state.step(read)
                totals += logprobs.gather(1, expected[:, None])[:, 0] * (expected != PAD)
        styled, neutral = totals.chunk(2)
        ratios: list[float] = (styled - neutral).tolist()
        return ratios

    def _search(
        self, encoded: Any, photos: Sequence[PhotoFeatures], requests: Sequence[Request[int]], options: DecodingConfig
    ) -> list[list[Draft]]:
        draws = range(options.n if options.sample else 1)
        rows = [[(one.photo, self._style_ids[one.voice], draw) for draw in draws] for one in requests]
        token_classes = token_classes_of(self.model.vocabulary, options.ban)
        found: dict[Wanted, list[Hypothesis]] = {}
        for part, limit in self._searches(list(dict.fromkeys(itertools.chain(*rows))), options):
            seeds = [_seed(options, photos[photo], style, draw) for photo, style, draw in part]
            state = self._start(encoded, part, options)
            found.update(
                zip(part, search(state, seeds, token_classes, options, limit, self.runtime.device), strict=True)
            )
        return [
            [draft for row in own for draft in self._drafts(found[row], request, options)[: options.n // len(draws)]]
            for request, own in zip(requests, rows, strict=True)
        ]

    def _drafts(self, hypotheses: list[Hypothesis], request: Request[int], options: DecodingConfig) -> list[Draft]:
        """The finished ones come first."""
        habit = self.manifest.styles[self._style_ids[request.voice]].habit
        drafts = []
        for hypothesis in hypotheses:
            draft = Draft(
                self.model.vocabulary.decode(hypothesis.tokens, habit), hypothesis.logprob, hypothesis.finished
            )
            if (options.max_words and ends_loosely(draft.text)) or not fits(draft.text, None, request.frame.room):
                draft = replace(draft, finished=False)
            drafts.append(draft)
        return sorted(drafts, key=lambda draft: not draft.finished)

    def _defaults(self, options: DecodingConfig, style: int) -> tuple[float, int]:
        return self.manifest.style_defaults(options, self.manifest.styles[style].name)

    def _searches(self, wanted: list[Wanted], options: DecodingConfig) -> Iterator[tuple[list[Wanted], int]]:
        """The captions of each search, and its word limit. A few rows cost as much as one, so few share a search."""
        most = MAX_ROWS.get(self.runtime.device.type, MAX_ROWS["cpu"]) / max(
            1, len(self.model.vocabulary) / LARGE_VOCABULARY
        )
        room = int(most) // (1 if options.sample else max(options.beam, options.n))
        alike = defaultdict(list)
        for one in wanted:
            strength, limit = self._defaults(options, one[1])
            alike[None if 2 * len(wanted) <= room else strength, limit].append(one)
        for (shared, limit), group in alike.items():
            size = max(1, room if shared == 1 else room // 2)
            for first in range(0, len(group), size):
                yield group[first : first + size], limit

    def _start(self, encoded: Any, wanted: list[Wanted], options: DecodingConfig) -> State:
        device = self.runtime.device
        photo, style, _ = torch.tensor(wanted, device=device).T
        strengths = torch.tensor([float(self._defaults(options, one[1])[0]) for one in wanted], device=device)
        pushed = photo[strengths != 1]
        photo = torch.cat([photo, pushed])
        style = torch.cat([style, torch.full_like(pushed, self.manifest.neutral)])
        state = self._network.start(encoded, photo, style)
        tokens, amounts = self._damping
        if amounts[style].any():
            state = LogitBias(state, tokens, amounts[style])
        return ClassifierFreeGuidance(state, strengths) if len(pushed) else state

    @cached_property
    def _damping(self) -> tuple[Tensor, Tensor]:
        """A row for each style, and a last one for a neutral style that has no name."""
        damped = [*(style.damped for style in self.manifest.styles), {}]
        return logit_bias_tables(damped, self.model.vocabulary, self.runtime.device)


def _seed(options: DecodingConfig, photo: PhotoFeatures, style: int, draw: int) -> int:
    """A sample depends on the seed, the photo and the style, and not on the other photos of the call."""
    if options.seed is None:
        return secrets.randbits(32)
    # Features from files have no digest. The last places of their numbers could differ, so only the strongest counts.
    which = photo.digest or (photo.pooled.argmax() if len(photo.pooled) else 0, photo.dense)
    return int.from_bytes(hashlib.sha256(f"{options.seed} {style} {draw} {which}".encode()).digest()[:4])
