"""A pretrained vision-language model with 3M's style input: one learned token between the photo and the caption.

A *shared* adapter changes the whole language model, and is merged into it before captioning. Any other adapter is a
*voice*: it acts only on the captions of its own styles, so every style reads the same photo prefix, and adding one
cannot change another. A voice learned from sentences alone reads the photo's scene words in place of its tokens.
"""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence, pad_sequence

from threem.config import DecodingConfig, TrainingConfig
from threem.decoding.lexicons import lexicon_of
from threem.decoding.search import search
from threem.models.adapters import LowRank, Voices
from threem.models.base import Blueprint, CaptionModel, Corpus, Inputs, Stage
from threem.models.objectives import paired_stages
from threem.models.scene_words import SceneWords
from threem.runtime import Runtime
from threem.text.styles import short_style
from threem.text.subwords import Subwords
from threem.text.vocabulary import END, PAD, START
from threem.vision.llama import Llama, Prefixes, Rows
from threem.vision.smolvlm import END_OF_TURN, IMAGE_CLOSE, IMAGE_OPEN, open_describer

# The prompt's last two tokens are the style's and the start token. With no style, it is the base's own chat format.
BEFORE_PHOTO = f"<|im_start|>User:{IMAGE_OPEN}"
AFTER_PHOTO = f"{IMAGE_CLOSE}Give a short caption for this image.{END_OF_TURN}\nAssistant:"
BEFORE_WORDS = "<|im_start|>User: Write about a photo of:"
AFTER_WORDS = f"{END_OF_TURN}\nAssistant:"
DESCRIPTION = 20  # words, at most, that scene words are taken from
KNOWN_BYTES = 5 * 10**8
CPU_PHOTOS, CPU_ROWS = 8, 8  # in one training pass: the first bounds its memory, and the second its padding


class VisionLanguage(CaptionModel):
    """Its state is the adapters alone. `place` loads the base."""

    language: Llama

    def __init__(self, plan: Blueprint) -> None:
        super().__init__(plan)
        self.base = open_describer(plan.config.features)
        text = self.base.config["text_config"]
        self.adapters = nn.ModuleList()
        self.members: list[list[int]] = []  # each adapter's style ids
        for adapter in plan.adapters:
            self.members.append([plan.styles.index(name) for name in adapter.styles] + [plan.neutral] * adapter.neutral)
            sizes = (text["num_hidden_layers"], adapter.rank, len(self.members[-1]), text["hidden_size"])
            self.adapters.append(LowRank(Llama.shapes(text), *sizes))

    def place(self, runtime: Runtime, *, training: bool = False) -> None:
        language, [end_of_turn] = self.base.language(), self.base.ids(END_OF_TURN)
        language.head.weight.data[[END, end_of_turn]] = language.head.weight.data[[end_of_turn, END]]
        shared = self._adapter(0) if self.plan.adapters and self.plan.adapters[0].shared else None
        learns = training and len(self.adapters) == 1
        if shared and not learns:
            shared.merge_into(language, runtime.dtype)
        self.to(runtime.device)
        runtime.tuned(language, pack=not (shared and learns), int8=False)  # which would cost 3% of its CIDEr-D
        if shared and learns:
            shared.train_inside(language)
        self._known: dict[bytes, Prefixes] | None = None
        if training and runtime.device.type == "cpu" and not self.plan.adapters[-1].shared:
            self._known = {}
        vars(self)["language"] = language  # not a submodule, so neither saved nor trained

    def calibrate(self, inputs: Inputs) -> None:
        """A style among several starts as its name, which the base may know. A lone one starts as the neutral style."""
        members, rows = self.members[-1], self._adapter(-1).styles.data
        for row, style in enumerate(members):
            if any(style in earlier for earlier in self.members[:-1]):
                continue  # it is refined, and starts as it is
            if len(members) == 1:
                rows[row] = self._plainest().detach()
            elif style < len(self.plan.styles) and (name := short_style(self.plan.styles[style])):
                rows[row] = self.language.embed(self.plan.vocabulary.encode(name)).mean(0) - self._ending[0]

    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        last = self.plan.adapters[-1]
        at_once = CPU_PHOTOS if last.shared else CPU_PHOTOS // 2  # voices are taught on laptops
        bounded = self._ending.is_cpu and (last.shared or not last.scene_words)
        return paired_stages(self, config, corpus, self._adapter(-1), at_once if bounded else None)

    def encode(self, inputs: Inputs) -> "Scene":
        if not inputs.grid.shape[1]:  # training on sentences alone
            hints = [[token for token in words if token != PAD] for words in inputs.dense[:, 0].tolist()]
            return Scene(self, self.read_words(hints), of_words=True)
        before, after = self._embed(BEFORE_PHOTO), self._embed(AFTER_PHOTO)[:-2]
        parts = [before.expand(len(inputs.grid), -1, -1), inputs.grid, after.expand(len(inputs.grid), -1, -1)]
        prompts = torch.cat(parts, 1)
        return Scene(
            self, self.language.read(prompts) if self._known is None else Prefixes.joined(map(self._recall, prompts))
        )

    def _recall(self, prompt: Tensor) -> Prefixes:
        """A voice cannot change the prefix, so later epochs reuse it. Read alone, it is the same after a resume."""
        assert self._known is not None
        key = hashlib.sha256(prompt.numpy().tobytes()).digest()
        prefix = self._known.get(key) or self.language.read(prompt[None]).to(torch.bfloat16)
        if len(self._known) * sum(part.nbytes for pair in prefix.pairs for part in pair) < KNOWN_BYTES:
            self._known[key] = prefix
        return prefix.to(torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32)

    def read_words(self, hints: list[list[int]]) -> Prefixes:
        after, opening = self.base.ids(AFTER_WORDS)[:-2], self.language.read(self._embed(BEFORE_WORDS)[None])
        prompts = [torch.tensor(hint + after) for hint in hints]
        lengths = opening.lengths.new_tensor([len(prompt) for prompt in prompts])
        inputs = self.language.embed(pad_sequence(prompts, batch_first=True))
        return Rows(self.language, opening, torch.zeros_like(lengths)).extend(inputs)[1].as_prefixes(lengths)

    def start(self, encoded: "Scene", photo: Tensor, style: Tensor) -> "Decoder":
        prefixes, prefix, voices, rows = encoded.prefixes, photo, [], []
        for at, adapter in enumerate(self.plan.adapters):
            if not adapter.shared and (own := torch.isin(style, style.new_tensor(self.members[at]))).any():
                voices.append(self._adapter(at))
                rows.append(own)
                if adapter.scene_words and not encoded.of_words:
                    words = encoded.words(adapter.scene_words)
                    if own.all():
                        prefixes, prefix = words, photo
                    else:
                        prefixes, prefix = (
                            Prefixes.joined([prefixes, words]),
                            torch.where(own, photo + len(prefixes.lengths), prefix),
                        )
        adjust = Voices(voices, torch.stack(rows, 1)) if voices else None
        return Decoder(self, Rows(self.language, prefixes, prefix), adjust, self._style_table()[style])

    def forward(self, encoded: "Scene", photo: Tensor, style: Tensor, words: PackedSequence) -> Tensor:
        if words.sorted_indices is not None:
            photo, style = photo[words.sorted_indices], style[words.sorted_indices]
        tokens, lengths = pad_packed_sequence(PackedSequence(words.data, words.batch_sizes), batch_first=True)
        size, hidden = CPU_ROWS if tokens.device.type == "cpu" else len(tokens), []
        for first in range(0, len(tokens), size):
            part = slice(first, first + size)
            states, _ = self.start(encoded, photo[part], style[part]).read(tokens[part, : lengths[first]])
            hidden.append(nn.functional.pad(states, (0, 0, 0, tokens.shape[1] - states.shape[1])))
        logits: Tensor = self.language.head(pack_padded_sequence(torch.cat(hidden), lengths, batch_first=True).data)
        return logits

    def describe(self, scene: "Scene") -> list[str]:
        """What the model says of each photo in its plainest style. No voice acts, so a later one cannot change it."""
        photo, vocabulary = torch.arange(len(scene.prefixes.lengths), device=self._ending.device), self.plan.vocabulary
        style = (self._ending[0] + self._plainest()).expand(len(photo), -1)
        state = Decoder(self, Rows(self.language, scene.prefixes, photo), None, style)
        found = search(state, photo.tolist(), lexicon_of(vocabulary), DecodingConfig(beam=1), DESCRIPTION, photo.device)
        assert isinstance(vocabulary, Subwords)
        return [vocabulary.decode(each[0].tokens) if each else "" for each in found]

    @cached_property
    def scene_words(self) -> SceneWords:
        assert isinstance(self.plan.vocabulary, Subwords)
        return SceneWords(self.plan.vocabulary, self.base.embeddings())

    def _plainest(self) -> Tensor:
        """The shared adapter's change to the style token, for its neutral style or else its only one."""
        if not (self.plan.adapters and self.plan.adapters[0].shared):
            return torch.zeros_like(self._ending[0])
        members = self.members[0]
        return self._adapter(0).styles[members.index(self.plan.neutral) if self.plan.neutral in members else 0]

    @cached_property
    def _ending(self) -> Tensor:
        return self._embed(AFTER_PHOTO)[-2:]

    def _style_table(self) -> Tensor:
        table = self._ending[0].repeat(len(self.plan.styles) + 1, 1)  # with a nameless neutral style
        for at, members in enumerate(self.members):
            table = table.index_add(0, torch.tensor(members, device=table.device), self._adapter(at).styles)
        return table

    def _embed(self, text: str) -> Tensor:
        return self.language.embed(self.base.ids(text))

    def _adapter(self, at: int) -> LowRank:
        adapter = self.adapters[at]
        assert isinstance(adapter, LowRank)
        return adapter


@dataclass(frozen=True)
class Scene:
    """A batch of photos as the language model has read them."""

    model: VisionLanguage
    prefixes: Prefixes
    of_words: bool = False
    _words: dict[int, Prefixes] = field(default_factory=dict)

    @cached_property
    def _descriptions(self) -> list[str]:
        return self.model.describe(self)

    def words(self, most: int) -> Prefixes:
        if most not in self._words:
            hints = (" ".join(self.model.scene_words.of(text, most)) for text in self._descriptions)
            self._words[most] = self.model.read_words([self.model.plan.vocabulary.encode(hint) for hint in hints])
        return self._words[most]


@dataclass(frozen=True)
class Decoder:
    model: VisionLanguage
    rows: Rows
    voices: Voices | None
    style: Tensor | None  # (R, width), until the first step has read it

    def read(self, tokens: Tensor) -> tuple[Tensor, Self]:
        inputs = torch.where(tokens[..., None] == START, self.model._ending[1], self.model.language.embed(tokens))
        if self.style is not None:
            inputs = torch.cat([self.style[:, None], inputs], 1)
        hidden, rows = self.rows.extend(inputs, self.voices)
        return hidden[:, -tokens.shape[1] :], replace(self, rows=rows, style=None)

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        hidden, state = self.read(tokens[:, None])
        return self.model.language.head(hidden[:, 0]).log_softmax(1, dtype=torch.float32), state

    def select(self, rows: Tensor) -> Self:
        style = None if self.style is None else self.style[rows]
        return replace(self, rows=self.rows.select(rows), voices=self.voices and self.voices.select(rows), style=style)
