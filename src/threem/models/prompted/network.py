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

from threem.models.adapters import LowRank, Voices
from threem.models.base import Blueprint, Network
from threem.models.prompted.prompts import Prompts
from threem.runtime import Runtime
from threem.text.vocabulary import END, PAD, START
from threem.vision.llama import Llama, Prefixes, Rows
from threem.vision.smolvlm import END_OF_TURN, open_describer

# A prompt is padded to a multiple of this, and never to its neighbours' length. In bf16, their lengths would
# otherwise change how its sums are rounded, and now and then its caption.
PROMPT_BLOCK = 8


class PromptedModel(Network):
    """Its state is the adapters and the reward head. `place` loads the base."""

    language: Llama

    def __init__(self, plan: Blueprint) -> None:
        super().__init__(plan)
        self.base = open_describer(plan.config.features)
        self.prompts = Prompts(self.base)
        text = self.base.config["text_config"]
        self.adapters = nn.ModuleList(
            LowRank(Llama.shapes(text), text["num_hidden_layers"], adapter.rank, 0, self.base.width)
            for adapter in plan.adapters
        )
        self.reward_head = nn.Parameter(torch.zeros(self.base.width + 1))  # weights, then the bias

    def place(self, runtime: Runtime, *, training: bool = False) -> None:
        language = self.base.language()
        [end_of_turn] = self.base.ids(END_OF_TURN)
        language.head.weight.data[[END, end_of_turn]] = language.head.weight.data[[end_of_turn, END]]
        vars(language)["sensitive"] = ("head",)  # in int8, it would be most of the gradient's error
        if not (training and len(self.adapters) == 1):
            self.adapter(0).merge_into(language, runtime.dtype)
        self.to(runtime.device)
        runtime.tuned(language)
        vars(self)["language"] = language  # not a submodule, so neither saved nor trained

    def adapter(self, at: int) -> LowRank:
        adapter = self.adapters[at]
        assert isinstance(adapter, LowRank)
        return adapter

    def reward(self, hidden: Tensor) -> Tensor:
        return (hidden.float() * self.reward_head[:-1]).sum(-1) + self.reward_head[-1]

    def embed_photo(self, image_tokens: Tensor) -> Tensor:
        """(cells, width) to the whole prompt that asks for its scene."""
        before = self.language.embed(self.prompts.before_photo)
        after = self.language.embed(self.prompts.after_photo)
        return torch.cat([before, image_tokens.to(before), after])

    def prefill_photos(self, image_tokens: Sequence[Tensor]) -> Prefixes:
        return self.language.read(torch.stack([self.embed_photo(tokens) for tokens in image_tokens]))

    def prefill_prompts(self, photos: Prefixes, photo: Sequence[int], prompts: Sequence[list[int]]) -> Prefixes:
        """For each prompt, the KV cache of its photo and then its tokens."""
        by_size = defaultdict(list)
        for at, prompt in enumerate(prompts):
            by_size[padded_size(prompt)].append(at)
        parts = []
        for size, members in by_size.items():
            tokens = photos.lengths.new_tensor([prompts[at] + [PAD] * (size - len(prompts[at])) for at in members])
            rows = Rows(self.language, photos, tokens.new_tensor([photo[at] for at in members]))
            _, rows = rows.extend(self.language.embed(tokens))
            parts.append(rows.as_prefixes(tokens.new_tensor([len(prompts[at]) for at in members])))
        order = photos.lengths.new_tensor([at for members in by_size.values() for at in members])
        return Prefixes.joined(parts).select(order.argsort())

    def start(self, prefixes: Prefixes, prefix: Sequence[int], voices: Sequence[str] = ()) -> "Decoder":
        """A row for each entry of `prefix`. Its entry of `voices` says which taught adapters act on it."""
        adapters = []
        masks = []
        for at, adapter in enumerate(self.plan.adapters):
            mask = [voice in adapter.styles for voice in voices]
            if not adapter.shared and any(mask):
                adapters.append(self.adapter(at))
                masks.append(mask)
        taught = Voices(adapters, prefixes.lengths.new_tensor(masks).T.bool()) if adapters else None
        return Decoder(self, Rows(self.language, prefixes, prefixes.lengths.new_tensor(prefix)), taught)


def padded_size(prompt: list[int]) -> int:
    return (len(prompt) // PROMPT_BLOCK + 1) * PROMPT_BLOCK


@dataclass(frozen=True)
class Decoder:
    model: PromptedModel
    rows: Rows
    taught: Voices | None
    rewards: Tensor | None = None  # (R,): of each caption, if it ended at the last token that was read

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        tokens = torch.where(tokens == START, self.model.prompts.colon, tokens)
        hidden, rows = self.rows.extend(self.model.language.embed(tokens[:, None]), self.taught)
        logprobs = self.model.language.head(hidden[:, 0]).log_softmax(1, dtype=torch.float32)
        return logprobs, replace(self, rows=rows, rewards=self.model.reward(hidden[:, 0]))

    def select(self, rows: Tensor) -> Self:
        return replace(self, rows=self.rows.select(rows), taught=self.taught and self.taught.select(rows), rewards=None)
