"""A pretrained vision-language model with 3M's style input: one learned token between the photo and the caption.

Every style reads the same photo prefix. A style learned from sentences alone reads the photo's scene words instead.
"""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence, pad_sequence

from threem.config import Adapter, Config, DecodingConfig, TrainingConfig
from threem.decoding.beam_search import search
from threem.decoding.token_classes import token_classes_of
from threem.models.adapted import AdaptedNetwork
from threem.models.base import CaptionModel, Corpus, Inputs, ModelSpec, Stage
from threem.models.layers.lora import LoraAdapter, PerRowLora
from threem.models.objectives import paired_stages
from threem.models.vlm.scene_words import SceneWords
from threem.pretrained.llama import DecodeCache, PrefixKVCache
from threem.pretrained.smolvlm import END_OF_TURN, IMAGE_CLOSE, IMAGE_OPEN
from threem.runtime import Runtime
from threem.text.styles import FACTUAL, short_style
from threem.text.subwords import Subwords
from threem.text.vocabulary import START

# The prompt's last two tokens are the style's and the start token. With no style, it is the base's own chat format.
BEFORE_PHOTO = f"<|im_start|>User:{IMAGE_OPEN}"
AFTER_PHOTO = f"{IMAGE_CLOSE}Give a short caption for this image.{END_OF_TURN}\nAssistant:"
BEFORE_WORDS = "<|im_start|>User: Write about a photo of:"
AFTER_WORDS = f"{END_OF_TURN}\nAssistant:"
MAX_HINT_TOKENS = 20
DESCRIPTION = 20  # words, at most, that scene words are taken from
PREFIX_CACHE_BYTES = 5 * 10**8
CPU_PHOTOS = 8  # in one training pass, to bound its memory
CPU_ROWS = 8  # in one training pass, to bound its padding


class StyledVlm(AdaptedNetwork, CaptionModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.members: list[list[int]] = []  # each adapter's style ids
        for adapter in spec.adapters:
            members = [spec.styles.index(name) for name in adapter.styles]
            if adapter.neutral:
                members.append(spec.neutral)
            self.members.append(members)
            self.adapters.append(LoraAdapter(self.base.config["text_config"], adapter.rank, len(members)))

    @classmethod
    def first_adapters(cls, config: Config, styles: list[str], scene_words: int) -> list[Adapter]:
        unnamed_neutral = len(styles) > 1 and FACTUAL not in map(str.casefold, styles)
        adapter = Adapter(
            styles=tuple(styles),
            neutral=unnamed_neutral,
            rank=config.model.rank,
            shared=not scene_words,
            scene_words=scene_words,
        )
        return [adapter]

    def prepare(self, runtime: Runtime, *, training: bool = False) -> None:
        self.load_language_model(runtime, training=training, int8=False)  # int8 would cost 3% of its CIDEr-D
        self._prefix_cache: dict[bytes, PrefixKVCache] | None = None
        if training and runtime.device.type == "cpu" and not self.spec.adapters[-1].shared:
            self._prefix_cache = {}

    def calibrate(self, inputs: Inputs) -> None:
        """A style among several starts as its name, which the base may know. A lone one starts as the neutral style."""
        members = self.members[-1]
        rows = self.adapter(-1).styles.data
        for row, style in enumerate(members):
            if any(style in earlier for earlier in self.members[:-1]):
                continue  # it is refined, and starts as it is
            if len(members) == 1:
                rows[row] = self._neutral_style_vector().detach()
            elif style < len(self.spec.styles) and (name := short_style(self.spec.styles[style])):
                rows[row] = self.language.embed(self.spec.vocabulary.encode(name)).mean(0) - self._ending[0]

    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        last = self.spec.adapters[-1]
        at_once = CPU_PHOTOS if last.shared else CPU_PHOTOS // 2  # adapters are taught on laptops
        bounded = self._ending.is_cpu and (last.shared or not last.scene_words)
        return paired_stages(self, config, corpus, self.adapter(-1), at_once if bounded else None)

    def encode(self, inputs: Inputs) -> "EncodedPhotos":
        if inputs.scenes:
            hints = [self.spec.vocabulary.encode(scene)[:MAX_HINT_TOKENS] for scene in inputs.scenes]
            return EncodedPhotos(self, self.prefill_words(hints), of_words=True)
        before = self._embed(BEFORE_PHOTO)
        after = self._embed(AFTER_PHOTO)[:-2]
        parts = [before.expand(len(inputs.grid), -1, -1), inputs.grid, after.expand(len(inputs.grid), -1, -1)]
        prompts = torch.cat(parts, 1)
        return EncodedPhotos(
            self,
            self.language.prefill(prompts)
            if self._prefix_cache is None
            else PrefixKVCache.joined(map(self._cached_prefill, prompts)),
        )

    def _cached_prefill(self, prompt: Tensor) -> PrefixKVCache:
        """A voice cannot change the prefix, so later epochs reuse it. Read alone, it is the same after a resume."""
        assert self._prefix_cache is not None
        key = hashlib.sha256(prompt.numpy().tobytes()).digest()
        prefix = self._prefix_cache.get(key) or self.language.prefill(prompt[None]).to(torch.bfloat16)
        if len(self._prefix_cache) * sum(part.nbytes for pair in prefix.pairs for part in pair) < PREFIX_CACHE_BYTES:
            self._prefix_cache[key] = prefix
        return prefix.to(torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32)

    def prefill_words(self, hints: list[list[int]]) -> PrefixKVCache:
        after = self.base.ids(AFTER_WORDS)[:-2]
        opening = self.language.prefill(self._embed(BEFORE_WORDS)[None])
        prompts = [torch.tensor(hint + after) for hint in hints]
        lengths = opening.lengths.new_tensor([len(prompt) for prompt in prompts])
        inputs = self.language.embed(pad_sequence(prompts, batch_first=True))
        return DecodeCache(self.language, opening, torch.zeros_like(lengths)).extend(inputs)[1].as_prefixes(lengths)

    def start(self, encoded: "EncodedPhotos", photo: Tensor, style: Tensor) -> "Decoder":
        prefixes = encoded.prefixes
        prefix = photo
        adapters = []
        rows = []
        for at, adapter in enumerate(self.spec.adapters):
            if not adapter.shared and (own := torch.isin(style, style.new_tensor(self.members[at]))).any():
                adapters.append(self.adapter(at))
                rows.append(own)
                if adapter.scene_words and not encoded.of_words:
                    words = encoded.words(adapter.scene_words)
                    if own.all():
                        prefixes = words
                        prefix = photo
                    else:
                        prefix = torch.where(own, photo + len(prefixes.lengths), prefix)
                        prefixes = PrefixKVCache.joined([prefixes, words])
        lora = PerRowLora(adapters, torch.stack(rows, 1)) if adapters else None
        return Decoder(self, DecodeCache(self.language, prefixes, prefix), lora, self._style_table()[style])

    def forward(self, encoded: "EncodedPhotos", photo: Tensor, style: Tensor, words: PackedSequence) -> Tensor:
        if words.sorted_indices is not None:
            photo = photo[words.sorted_indices]
            style = style[words.sorted_indices]
        tokens, lengths = pad_packed_sequence(PackedSequence(words.data, words.batch_sizes), batch_first=True)
        size = CPU_ROWS if tokens.device.type == "cpu" else len(tokens)
        hidden = []
        for first in range(0, len(tokens), size):
            part = slice(first, first + size)
            states, _ = self.start(encoded, photo[part], style[part]).read(tokens[part, : lengths[first]])
            hidden.append(nn.functional.pad(states, (0, 0, 0, tokens.shape[1] - states.shape[1])))
        logits: Tensor = self.language.head(pack_padded_sequence(torch.cat(hidden), lengths, batch_first=True).data)
        return logits

    def describe(self, scene: "EncodedPhotos") -> list[str]:
        """What the model says of each photo in its plainest style. No voice acts, so a later one cannot change it."""
        photo = torch.arange(len(scene.prefixes.lengths), device=self._ending.device)
        vocabulary = self.spec.vocabulary
        style = (self._ending[0] + self._neutral_style_vector()).expand(len(photo), -1)
        state = Decoder(self, DecodeCache(self.language, scene.prefixes, photo), None, style)
        found = search(
            state, photo.tolist(), token_classes_of(vocabulary), DecodingConfig(beam=1), DESCRIPTION, photo.device
        )
        assert isinstance(vocabulary, Subwords)
        return [vocabulary.decode(each[0].tokens) if each else "" for each in found]

    @cached_property
    def scene_words(self) -> SceneWords:
        assert isinstance(self.spec.vocabulary, Subwords)
        return SceneWords(self.spec.vocabulary, self.base.embeddings())

    def _neutral_style_vector(self) -> Tensor:
        """The shared adapter's change to the style token, for its neutral style or else its only one."""
        if not (self.spec.adapters and self.spec.adapters[0].shared):
            return torch.zeros_like(self._ending[0])
        members = self.members[0]
        return self.adapter(0).styles[members.index(self.spec.neutral) if self.spec.neutral in members else 0]

    @cached_property
    def _ending(self) -> Tensor:
        return self._embed(AFTER_PHOTO)[-2:]

    def _style_table(self) -> Tensor:
        table = self._ending[0].repeat(len(self.spec.styles) + 1, 1)  # with a nameless neutral style
        for at, members in enumerate(self.members):
            table = table.index_add(0, torch.tensor(members, device=table.device), self.adapter(at).styles)
        return table

    def _embed(self, text: str) -> Tensor:
        return self.language.embed(self.base.ids(text))


@dataclass(frozen=True)
class EncodedPhotos:
    """A batch of photos as the language model has read them."""

    model: StyledVlm
    prefixes: PrefixKVCache
    of_words: bool = False
    _words: dict[int, PrefixKVCache] = field(default_factory=dict)

    @cached_property
    def _descriptions(self) -> list[str]:
        return self.model.describe(self)

    def words(self, most: int) -> PrefixKVCache:
        if most not in self._words:
            hints = (" ".join(self.model.scene_words.of(text, most)) for text in self._descriptions)
            self._words[most] = self.model.prefill_words([self.model.spec.vocabulary.encode(hint) for hint in hints])
        return self._words[most]


@dataclass(frozen=True)
class Decoder:
    model: StyledVlm
    rows: DecodeCache
    lora: PerRowLora | None
    style: Tensor | None  # (R, width), until the first step has read it

    def read(self, tokens: Tensor) -> tuple[Tensor, Self]:
        inputs = torch.where(tokens[..., None] == START, self.model._ending[1], self.model.language.embed(tokens))
        if self.style is not None:
            inputs = torch.cat([self.style[:, None], inputs], 1)
        hidden, rows = self.rows.extend(inputs, self.lora)
        return hidden[:, -tokens.shape[1] :], replace(self, rows=rows, style=None)

    def step(self, tokens: Tensor) -> tuple[Tensor, Self]:
        hidden, state = self.read(tokens[:, None])
        return self.model.language.head(hidden[:, 0]).log_softmax(1, dtype=torch.float32), state

    def select(self, rows: Tensor) -> Self:
        style = None if self.style is None else self.style[rows]
        return replace(self, rows=self.rows.select(rows), lora=self.lora and self.lora.select(rows), style=style)
