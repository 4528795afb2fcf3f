"""A prompted model's weights, and its state during a caption.

The first adapter is shared by all voices, and is merged into the language model. Each later one is a taught voice,
which acts only on its own captions. The *reward head* reads a caption's last hidden state, and gives the logit that a
reader would post it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from threem.models.adapted import AdaptedNetwork
from threem.models.base import ModelSpec
from threem.models.layers.lora import LoraAdapter, PerRowLora
from threem.models.prompted.prompts import Prompts
from threem.pretrained.llama import DecodeCache, PrefixKVCache
from threem.runtime import Runtime
from threem.text.vocabulary import PAD, START

# A prompt is padded to a multiple of this, and never to its neighbours' length. In bf16, their lengths would
# otherwise change how its sums are rounded, and now and then its caption.
PROMPT_BLOCK = 8


class PromptedModel(AdaptedNetwork):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.prompts = Prompts(self.base)
        self.adapters.extend(LoraAdapter(self.base.config["text_config"], adapter.rank) for adapter in spec.adapters)
        self.reward_head = nn.Parameter(torch.zeros(self.base.width + 1))  # weights, then the bias

    def prepare(self, runtime: Runtime, *, training: bool = False) -> None:
        self.load_language_model(runtime, training=training, int8=True)

    def reward(self, hidden: Tensor) -> Tensor:
        return (hidden.float() * self.reward_head[:-1]).sum(-1) + self.reward_head[-1]

    def embed_photo(self, image_tokens: Tensor) -> Tensor:
        """(cells, width) to the whole prompt that asks for its scene."""
        before = self.language.embed(self.prompts.before_photo)
        after = self.language.embed(self.prompts.after_photo)
        return torch.cat([before, image_tokens.to(before), after])

    def prefill_photos(self, image_tokens: Sequence[Tensor]) -> PrefixKVCache:
        return self.language.prefill(torch.stack([self.embed_photo(tokens) for tokens in image_tokens]))

    def prefill_prompts(
        self, photos: PrefixKVCache, photo: Sequence[int], prompts: Sequence[list[int]]
    ) -> PrefixKVCache:
        """For each prompt, the KV cache of its photo and then its tokens."""
        by_size = defaultdict(list)
        for at, prompt in enumerate(prompts):
            by_size[padded_size(prompt)].append(at)
        parts = []
        for size, members in by_size.items():
            tokens = photos.lengths.new_tensor([prompts[at] + [PAD] * (size - len(prompts[at])) for at in members])
            rows = DecodeCache(self.language, photos, tokens.new_tensor([photo[at] for at in members]))
            _, rows = rows.extend(self.language.embed(tokens))
            parts.append(rows.as_prefixes(tokens.new_tensor([len(prompts[at]) for at in members])))
        order = photos.lengths.new_tensor([at for members in by_size.values() for at in members])
        return PrefixKVCache.joined(parts).select(order.argsort())

    def start(self, prefixes: PrefixKVCache, prefix: Sequence[int], voices: Sequence[str] = ()) -> "Decoder":
        """A row for each entry of `prefix`. Its entry of `voices` says which taught adapters act on it."""
        adapters = []
        masks = []
        for at, adapter in enumerate(self.spec.adapters):
            mask = [voice in adapter.styles for voice in voices]
            if not adapter.shared and any(mask):
                adapters.append(self.adapter(at))
                masks.append(mask)
        taught = PerRowLora(adapters, prefixes.lengths.new_tensor(masks).T.bool()) if adapters else None
        return Decoder(self, DecodeCache(self.language, prefixes, prefixes.lengths.new_tensor(prefix)), taught)


def padded_size(prompt: list[int]) -> int:
    return (len(prompt) // PROMPT_BLOCK + 1) * PROMPT_BLOCK


@dataclass(frozen=True)
class Decoder:
    model: PromptedModel
    rows: DecodeCache
    taught: PerRowLora | None
    rewards: Tensor | None = None  # (R,): of each caption, if it ended at the last token that was read

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        tokens = torch.where(tokens == START, self.model.prompts.colon, tokens)
        hidden, rows = self.rows.extend(self.model.language.embed(tokens[:, None]), self.taught)
        logprobs = self.model.language.head(hidden[:, 0]).log_softmax(1, dtype=torch.float32)
        return logprobs, replace(self, rows=rows, rewards=self.model.reward(hidden[:, 0]))

    def select(self, rows: Tensor) -> Self:
        return replace(self, rows=self.rows.select(rows), taught=self.taught and self.taught.select(rows), rewards=None)
