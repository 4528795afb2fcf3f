"""MemCap (Zhao et al. 2020): an UpDown decoder over content words, which gets its style from a memory.

Its nodes are the content words of the photo's dense captions, or of a styled sentence's content part.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from threem.config import TrainingConfig
from threem.metrics.reward import Cider
from threem.models.base import Batch, Corpus, Inputs, ModelSpec, ParamGroup, Stage
from threem.models.baselines.critics import SentenceClassifier, SentenceModel
from threem.models.baselines.splitting import Splitter
from threem.models.baselines.stepwise import Carry, Stepwise
from threem.models.layers.lstm import to_fp32
from threem.models.objectives import cider_reward, self_critical_loss, sentence_loss, unpadded, word_loss
from threem.models.three_m import Branch, Hidden, Memory
from threem.text.vocabulary import END, PAD, UNKNOWN, Vocabulary
from threem.text.word_kinds import FUNCTION

SLOTS = 100
SHARPNESS = 10.0
WRITE_RATE = 0.1
# Dense captions repeat some of a caption's words, miss some and add others, so a sentence's nodes do the same.
OWN_NODE = 0.6
STRAY_NODE = 0.3
FLUENCY = 0.2  # the reward's weight on the mean log-probability; CIDEr-D has 1, and the classifier `style_weight`


class Graph(NamedTuple):
    nodes: Memory
    content: Tensor  # (photos, word size): e_c, of length 1


class StyleMemory(nn.Module):
    """For each style, keys M_c and values M_s. They are written, not trained, and each row has length 1."""

    keys: Tensor
    values: Tensor

    def __init__(self, styles: int, neutral: int, size: int) -> None:
        super().__init__()
        self.register_buffer("keys", normalize(torch.randn(styles, SLOTS, size), dim=2))
        self.register_buffer("values", normalize(torch.randn(styles, SLOTS, size), dim=2))
        self.values[neutral] = 0  # and it is never written

    def forward(self, style: Tensor, content: Tensor) -> Tensor:
        return to_fp32(torch.einsum("rsk,ske->re", self._address(style, content), self.values))

    @torch.no_grad()
    def write(self, style: Tensor, content: Tensor, manner: Tensor) -> None:
        address = WRITE_RATE * self._address(style, content)
        self.keys = normalize(self.keys + torch.einsum("rsk,re->ske", address, content), dim=2)
        self.values = normalize(self.values + torch.einsum("rsk,re->ske", address, manner), dim=2)

    def _address(self, style: Tensor, content: Tensor) -> Tensor:
        weights = (SHARPNESS * torch.einsum("ske,re->rsk", self.keys, content)).softmax(2)
        return weights * (style[:, None] == torch.arange(len(self.keys), device=style.device))[..., None]


class MemCap(Stepwise):
    names_content: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, spec.config.model.hidden_size)
        config = self.config
        assert isinstance(spec.vocabulary, Vocabulary)
        content = [word[0].isalnum() and word.lower() not in FUNCTION for word in spec.vocabulary.words]
        self.register_buffer("names_content", torch.tensor([False] * (UNKNOWN + 1) + content))
        self.node = nn.Sequential(nn.Linear(config.word_size, config.feature_size), nn.ReLU(), self.dropout)
        self.decoder = Branch(config.but(use_style=False), config.feature_size)
        self.memory = StyleMemory(len(spec.styles), spec.neutral, config.word_size)
        self.first_cells = nn.Linear(config.word_size, 2 * config.hidden_size)
        self.classifier = SentenceClassifier(spec.words, config.attention_size, len(spec.styles))
        self.language = SentenceModel(spec.words, config.attention_size, len(spec.styles))

    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        factual = corpus.references[self.spec.neutral]
        critics = [self.classifier, self.language]
        splitter = cache(lambda: Splitter([w for w in one if w != END] for each in factual for one in each))
        split = cache(lambda words: splitter().is_content(words))
        cider = cache(lambda: Cider(factual))

        def stage(name: str, loss: Callable[[Batch], Tensor], rate: float) -> Stage:
            return Stage(name, loss, [ParamGroup.of(rate, self, but=critics)], "factual", judged=False)

        first = stage("factual", partial(word_loss, self), config.learning_rate)
        second = stage("styled text", partial(self._rebuilding_loss, split), config.style_rate)
        judges = [ParamGroup.of(config.learning_rate, critic) for critic in critics]
        second = replace(second, trained=second.trained + judges, unpaired="styled")
        third = stage("self-critical", partial(self._critical_loss, cider), config.self_critical_rate)
        third = replace(third, every_reference=True)
        return [first] * config.epochs + [second] * config.style_epochs + [third] * config.self_critical_epochs

    def _rebuilding_loss(self, split: Callable[[tuple[int, ...]], list[bool]], batch: Batch) -> Tensor:
        style, tokens = batch.unpaired
        words = tokens[:, 1:].masked_fill(tokens[:, 1:] == END, PAD)
        marks = [split(tuple(word for word in row if word != END)) for row in unpadded(tokens)]
        kept = torch.tensor([row + [False] * (words.shape[1] - len(row)) for row in marks], device=words.device)
        content = words * (kept & self.names_content[words])
        self.memory.write(style, self._summed(content), self._summed(words * ~kept))
        shares = ((content, OWN_NODE), (content, OWN_NODE), (content.roll(1, 0), STRAY_NODE))
        nodes = torch.cat([part * (torch.rand_like(part.float()) < share) for part, share in shares], 1)
        loss = sentence_loss(self, self._graph(nodes), torch.arange(len(style), device=style.device), style, tokens)
        for styles, sentences in ((style, tokens), (batch.style, batch.tokens)):
            loss = loss + cross_entropy(self.classifier(sentences[:, 1:]), styles) / 2
            loss = loss + self._nll(styles, sentences).mean() / 2
        return loss + word_loss(self, batch)

    def _critical_loss(self, cider: Callable[[], Cider], batch: Batch) -> Tensor:
        def reward(photo: Tensor, style: Tensor, tokens: Tensor) -> Tensor:
            """Against the photo's factual captions: its styled ones are never seen with it."""
            relevance = cider_reward(batch, lambda _: cider(), photo, torch.full_like(style, self.spec.neutral), tokens)
            styled = to_fp32(self.classifier(tokens[:, 1:])).softmax(1).gather(1, style[:, None])[:, 0]
            return relevance + self.spec.config.training.style_weight * styled - FLUENCY * self._nll(style, tokens)

        pairs = torch.cartesian_prod(
            batch.photo.unique(), torch.arange(len(self.spec.styles), device=batch.photo.device)
        )
        return self_critical_loss(self, batch, pairs[:, 0], pairs[:, 1], reward)

    def _nll(self, style: Tensor, tokens: Tensor) -> Tensor:
        nll: Tensor = self.language(one_hot(style, len(self.spec.styles)).float(), tokens)
        return nll

    def encode(self, inputs: Inputs) -> Graph:
        return self._graph((inputs.dense * self.names_content[inputs.dense]).flatten(1))

    def _graph(self, nodes: Tensor) -> Graph:
        present = nodes != PAD
        values = to_fp32(self.node(self.words(nodes))) * present[..., None]
        summary = values.sum(1) / present.sum(1, keepdim=True).clamp(min=1)
        return Graph(self.decoder.remember(summary, values, present), self._summed(nodes))

    def _summed(self, words: Tensor) -> Tensor:
        return normalize((self.words(words) * (words != PAD)[..., None]).sum(1), dim=1)

    def begin(self, encoded: Graph, photo: Tensor, style: Tensor) -> Carry:
        read = self.memory(style, encoded.content[photo]) * self.config.word_size**0.5  # zero for the factual style
        c_att, c_lang = to_fp32(self.first_cells(read)).chunk(2, 1)
        return (
            photo,
            encoded.nodes.gates[photo],
            *Hidden(torch.zeros_like(c_att), c_att, torch.zeros_like(c_att), c_lang),
        )

    def advance(self, encoded: Graph, word: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        photo, gates, *old = carry
        hidden, _ = self.decoder(gates + self.decoder.from_word(word), Hidden(*old), encoded.nodes, photo)
        return hidden.h_lang, (photo, gates, *hidden)
