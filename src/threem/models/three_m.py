"""3M (Li and Harrison, 2021). Numbers in brackets are the paper's equations.

Shapes: P photos, R rows (captions or beams), N things to attend to, F feature size, H hidden size.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from threem.config import ModelConfig, TrainingConfig
from threem.features.photo_features import DENSE_CAPTIONS
from threem.models.base import CaptionModel, Corpus, Inputs, ModelSpec, Stage
from threem.models.layers.lstm import FeatureLayer, lstm, to_fp32, weighted_sum
from threem.models.layers.over_steps import Product, over_steps
from threem.models.objectives import paired_stages
from threem.text.vocabulary import PAD


class Memory(NamedTuple):
    """What one branch knows about the photos, and its two large layers. None of it changes during a caption."""

    gates: Tensor  # (P, 4H): the share of v_cap or v_mean_pool in [2]
    values: Tensor  # (P, N, F): word states or grid cells
    keys: Tensor  # (P, N, attention): W_va v in [3]
    present: Tensor  # (P, N): False at padding
    from_state: Product
    language: Product


class Hidden(NamedTuple):
    """Both LSTMs' states, (R, H) each."""

    h_att: Tensor
    c_att: Tensor
    h_lang: Tensor
    c_lang: Tensor


class Branch(nn.Module):
    """One top-down decoder, [2]-[6]."""

    def __init__(self, config: ModelConfig, summary_size: int) -> None:
        super().__init__()
        hidden = config.hidden_size
        gates = 4 * config.hidden_size
        # The attention LSTM's matrix, cut by what it multiplies.
        self.from_summary = nn.Linear(summary_size, gates)
        self.from_word = nn.Linear(config.word_size, gates, bias=False)
        self.from_style = nn.Linear(config.style_size, gates, bias=False) if config.use_style else None
        self.from_state = nn.Linear(2 * hidden, gates, bias=False)
        self.w_va = nn.Linear(config.feature_size, config.attention_size)
        self.w_ha = nn.Linear(hidden, config.attention_size, bias=False)
        self.w_a = nn.Linear(config.attention_size, 1, bias=False)
        self.language = nn.Linear(config.feature_size + 2 * hidden, gates)

    def remember(self, summary: Tensor, values: Tensor, present: Tensor) -> Memory:
        products = over_steps(self.from_state), over_steps(self.language)
        return Memory(self.from_summary(summary), to_fp32(values), self.w_va(values), present, *products)

    def forward(self, gates: Tensor, old: Hidden, memory: Memory, photo: Tensor) -> tuple[Hidden, Tensor]:
        """`gates` holds the summary's, the style's and the word's shares of [2]. Gives the attention weights too."""
        h_att, c_att = lstm(gates + memory.from_state(torch.cat([old.h_lang, old.h_att], 1)), old.c_att)  # [2]
        a = self.w_a((memory.keys.index_select(0, photo) + self.w_ha(h_att)[:, None]).tanh())[..., 0]  # [3]
        present = memory.present[photo]
        alpha = to_fp32(a.masked_fill(~present, torch.finfo(a.dtype).min)).softmax(1) * present  # [4]; 0 with no words
        attended = weighted_sum(alpha, memory.values, photo)  # [5]
        h_lang, c_lang = lstm(memory.language(torch.cat([attended, h_att, old.h_lang], 1)), old.c_lang)  # [6]
        return Hidden(h_att, c_att, h_lang, c_lang), alpha


class ThreeM(CaptionModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.config = config = spec.config.model
        size = config.feature_size
        self.dropout = nn.Dropout(config.dropout)
        self.words = nn.Sequential(nn.Embedding(spec.words, config.word_size), nn.ReLU(), self.dropout)
        if config.use_style:
            style_size = config.style_size
            self.styles = nn.Sequential(nn.Embedding(spec.style_ids, style_size), nn.Linear(style_size, style_size))
        if config.use_text:
            self.dense_lstm = nn.LSTMCell(config.word_size, size)
            self.text = Branch(config, DENSE_CAPTIONS * size)
        if config.use_visual:
            self.pooled = FeatureLayer(spec.pooled, size, config.dropout)
            self.grid = FeatureLayer(spec.grid, size, config.dropout)
            self.visual = Branch(config, size)
        self.branches = [module for module in self.children() if isinstance(module, Branch)]
        self.output = nn.Linear(config.hidden_size, spec.words)

    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        return paired_stages(self, config, corpus, self)

    def calibrate(self, inputs: Inputs) -> None:
        if self.config.use_visual and self.config.standardise:
            self.pooled.calibrate(inputs.pooled)
            self.grid.calibrate(inputs.grid)

    def init_output_bias(self, corpus: Corpus) -> None:
        self.output.bias.data.copy_(corpus.word_logits(self.spec))

    def encode(self, inputs: Inputs) -> list[Memory]:
        memories = []
        if self.config.use_text:
            memories.append(self.text.remember(*self._read_dense_captions(inputs.dense)))
        if self.config.use_visual:
            everywhere = torch.ones_like(inputs.grid[..., 0], dtype=torch.bool)
            memories.append(self.visual.remember(self.pooled(inputs.pooled), self.grid(inputs.grid), everywhere))
        return memories

    def _read_dense_captions(self, dense: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """v_cap (P, 5F), the word states v_w (P, N, F), and which of those are words."""
        captions = dense.flatten(0, 1)  # (5P, words)
        order = (captions != PAD).sum(1).argsort(descending=True, stable=True)
        counts = (captions != PAD).sum(0).tolist()  # the longest come first, so these many are still going at each word
        words = self.words(captions[order])
        h = c = words.new_zeros(len(captions), self.config.feature_size)
        cells = []
        for word, going in zip(words.unbind(1), counts, strict=True):
            new_h, new_c = self.dense_lstm(word[:going], (h[:going], c[:going]))  # [1]
            h = torch.cat([new_h, h[going:]])
            c = torch.cat([new_c, c[going:]])  # one that is over keeps its last state
            cells.append(c)
        h = h[order.argsort()]
        v_w = torch.stack(cells, 1)[order.argsort()]  # (5P, words, F)
        return h.view(len(dense), -1), v_w.view(len(dense), -1, c.shape[1]), (dense != PAD).flatten(1)

    def advance(self, state: "Decoder", from_words: list[Tensor]) -> tuple[Tensor, "Decoder"]:
        """One step of each branch from the same fused state, and their fusion."""
        parts = zip(self.branches, state.gates, from_words, state.memories, strict=True)
        steps = [branch(fixed + word, state.hidden, memory, state.photo) for branch, fixed, word, memory in parts]
        new, attention = zip(*steps, strict=True)
        h_att, c_att, h_lang, c_lang = (torch.stack(each) for each in zip(*new, strict=True))  # (branches, R, H)
        # The paper is silent on the cells. Its authors' code sums them, which can double a cell at every step.
        fuse = torch.sum if self.config.cell_fusion == "sum" else torch.mean
        fused = Hidden(h_att.sum(0), fuse(c_att, 0), h_lang.sum(0), fuse(c_lang, 0))  # [7], [8]
        return self.dropout(h_lang).sum(0), replace(state, hidden=fused, attention=attention)  # [9]

    def start(self, encoded: list[Memory], photo: Tensor, style: Tensor) -> "Decoder":
        gates = [memory.gates.index_select(0, photo) for memory in encoded]
        for index, branch in enumerate(self.branches):
            if branch.from_style is not None:
                gates[index] = gates[index] + branch.from_style(self.styles(style))
        zero = encoded[0].values.new_zeros(len(photo), self.config.hidden_size)
        return Decoder(self, encoded, photo, gates, Hidden(zero, zero, zero, zero))

    def forward(self, encoded: list[Memory], photo: Tensor, style: Tensor, words: PackedSequence) -> Tensor:
        if words.sorted_indices is not None:
            photo = photo[words.sorted_indices]
            style = style[words.sorted_indices]
        state = self.start(encoded, photo, style)
        embedded = self.words(words.data)
        counts = words.batch_sizes.tolist()
        outputs = []
        for from_words in zip(*(branch.from_word(embedded).split(counts) for branch in self.branches), strict=True):
            state = state.select(slice(len(from_words[0])))  # the longest captions come first; drop those that ended
            output, state = self.advance(state, list(from_words))
            outputs.append(output)
        logits: Tensor = self.output(torch.cat(outputs))
        return logits


@dataclass(frozen=True)
class Decoder:
    """3M part-way through some captions."""

    model: ThreeM
    memories: list[Memory]
    photo: Tensor  # (R,)
    gates: list[Tensor]  # (R, 4H) a branch: the summary's and the style's shares of [2]
    hidden: Hidden
    attention: tuple[Tensor, ...] = ()  # (R, N) a branch: [4] in the last step

    def step(self, tokens: Tensor) -> tuple[Tensor, "Decoder"]:
        word = self.model.words(tokens)
        output, state = self.model.advance(self, [branch.from_word(word) for branch in self.model.branches])
        return to_fp32(self.model.output(output)).log_softmax(1), state

    def select(self, rows: Tensor | slice) -> Self:
        hidden = Hidden(*(part[rows] for part in self.hidden))
        return replace(self, photo=self.photo[rows], gates=[gates[rows] for gates in self.gates], hidden=hidden)
