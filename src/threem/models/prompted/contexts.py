"""What a prompted model has read before a caption: the photo, its scene, and then the request."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from threem.pretrained.llama import DecodeCache, Llama, PrefixKVCache
from threem.text.vocabulary import PAD

# Prompts and KV caches are padded to multiples of these, and never to their neighbours' length. That length would
# otherwise change how a caption's sums are rounded, and now and then the caption.
PROMPT_BLOCK = 4
CACHE_BLOCK = 32


@dataclass(frozen=True)
class Contexts:
    """A batch of photos. Each one's scene is read once, however many requests follow it."""

    language: Llama
    photos: PrefixKVCache
    scenes: Sequence[list[int]]

    def size(self, photo: int, prompt: list[int] | None) -> int:
        """The tokens that the KV cache of this request takes, padding included."""
        text = _padded(len(self.scenes[photo]), PROMPT_BLOCK) + _padded(len(prompt or ()), PROMPT_BLOCK)
        return self.photos.size + _padded(text, CACHE_BLOCK)

    def prefill(self, photos: Sequence[int], prompts: Sequence[list[int] | None]) -> tuple[PrefixKVCache, list[int]]:
        """KV caches, and each request's place among them. With no prompt, a caption follows the photo directly."""
        size = max(map(self.size, photos, prompts))
        prompted = [at for at, prompt in enumerate(prompts) if prompt]
        bare = [at for at, prompt in enumerate(prompts) if not prompt]
        parts: list[PrefixKVCache] = []
        order = []
        if prompted:
            described, places = self._described
            after = [places[photos[at]] for at in prompted]
            parts, positions = self._read(described, after, [prompts[at] or [] for at in prompted], size)
            order = [prompted[at] for at in positions]
        if bare:
            parts.append(self.photos.select(torch.tensor([photos[at] for at in bare])).padded_to(size))
        return PrefixKVCache.joined(parts), _inverse(order + bare)

    @cached_property
    def _described(self) -> tuple[PrefixKVCache, list[int]]:
        photos = range(len(self.scenes))
        size = max(self.size(photo, None) for photo in photos)
        parts, order = self._read(self.photos, photos, self.scenes, size)
        return PrefixKVCache.joined(parts), _inverse(order)

    def _read(
        self, prefixes: PrefixKVCache, after: Sequence[int], prompts: Sequence[list[int]], size: int
    ) -> tuple[list[PrefixKVCache], list[int]]:
        """A KV cache for each group of prompts that are padded alike, and the prompts' positions in that order."""
        groups = defaultdict(list)
        for at, prompt in enumerate(prompts):
            groups[_padded(len(prompt), PROMPT_BLOCK)].append(at)
        parts = []
        for steps, members in groups.items():
            tokens = [prompts[at] + [PAD] * (steps - len(prompts[at])) for at in members]
            lengths = prefixes.lengths.new_tensor([len(prompts[at]) for at in members])
            rows = DecodeCache(self.language, prefixes, lengths.new_tensor([after[at] for at in members]))
            _, rows = rows.extend(self.language.embed(tokens))
            parts.append(rows.as_prefixes(lengths, size))
        return parts, [at for members in groups.values() for at in members]


def _padded(length: int, block: int) -> int:
    return math.ceil(length / block) * block


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
