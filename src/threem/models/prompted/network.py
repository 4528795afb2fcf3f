"""A prompted model's weights, and its state during a caption.

The first adapter is shared by all voices, and is merged into the language model. Each later one is a taught voice,
which acts only on its own captions. The *reward head* reads a caption's last hidden state, and gives the logit that a
reader would post it.
"""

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
from threem.text.vocabulary import START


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
