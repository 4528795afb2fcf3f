"""SF-LSTM (Chen et al. 2018): learned gates mix factual and styled matrices, under an adaptive loss.

The paper trains one model a style. The factual parts are frozen by then, so one model holds them all here.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from threem.config import ModelConfig, TrainingConfig
from threem.models.base import Batch, Corpus, ModelSpec, ParamGroup, Stage
from threem.models.baselines.stepwise import Carry, OnPooledImage, StyleWords, favour_the_image
from threem.models.layers.lstm import FeatureLayer, lstm, to_fp32
from threem.models.objectives import teacher_forced, word_loss

ALPHA = 1.1


class StyleMatrices(nn.Module):
    """g S + (1 - g) W is W + g (S - W). Keeping S - W starts S from W."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.x_change = nn.Linear(config.word_size, 4 * config.hidden_size, bias=False)
        self.h_change = nn.Linear(config.hidden_size, 4 * config.hidden_size, bias=False)
        nn.init.zeros_(self.x_change.weight)
        nn.init.zeros_(self.h_change.weight)
        size = config.attention_size
        self.gates = nn.ModuleList(
            nn.Sequential(nn.Linear(config.hidden_size, size), nn.Tanh(), nn.Linear(size, 1), nn.Sigmoid())
            for _ in "xh"
        )

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        change: Tensor = self.gates[0](h) * self.x_change(x) + self.gates[1](h) * self.h_change(h)
        return change


def adaptive_loss(styled: Tensor, factual: Tensor, expected: Tensor, smoothing: float = 0.0) -> Tensor:
    """Where the two distributions (as logarithms) agree, stay near the factual one; elsewhere learn the word."""
    agreement = (styled + factual).exp().sum(1).detach()
    divergence = (styled.exp() * (styled - factual)).sum(1)
    words = cross_entropy(styled, expected, reduction="none", label_smoothing=smoothing)
    return ((1 - agreement) * words + ALPHA * agreement * divergence).mean()


class StyleFactualLstm(OnPooledImage):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, spec.config.model.hidden_size)
        config = self.config
        self.image = FeatureLayer(spec.pooled, config.word_size, config.dropout, rectify=False)
        self.w = nn.Linear(config.word_size + config.hidden_size, 4 * config.hidden_size)
        nn.init.normal_(self.w.weight.data[:, : config.word_size], std=config.word_size**-0.5)
        favour_the_image(self.image, self.words, self.w.bias)
        self.style_words = StyleWords(config.hidden_size, config.style_size, len(self.styled), spec.words)
        self.matrices = nn.ModuleList(StyleMatrices(config) for _ in self.styled)

    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        mine = [self.matrices, self.style_words]
        shared = [ParamGroup.of(config.learning_rate, self, but=mine)]
        factual = Stage("factual", lambda batch: word_loss(self, batch), shared, "factual", judged=False)
        styled = Stage("styled", self._styled_loss, [ParamGroup.of(config.style_rate, *mine)], "styled")
        return [factual] * config.epochs + [styled] * config.style_epochs

    def _styled_loss(self, batch: Batch) -> Tensor:
        words, expected = teacher_forced(batch.tokens)
        styled = self(self.encode(batch.inputs), batch.photo, batch.style, words)
        with torch.no_grad():
            neutral = torch.full_like(batch.style, self.spec.neutral)
            factual = self.eval()(self.encode(batch.inputs), batch.photo, neutral, words)
        smoothing = self.spec.config.training.label_smoothing
        return adaptive_loss(to_fp32(styled).log_softmax(1), to_fp32(factual).log_softmax(1), expected, smoothing)

    def begin(self, encoded: Tensor, photo: Tensor, style: Tensor) -> Carry:
        zero = encoded.new_zeros(len(photo), self.config.hidden_size)
        chosen = style[:, None] == style.new_tensor(self.styled)
        carry = (zero, zero, chosen) if chosen.any() else (zero, zero)  # factual rows alone need no style's matrices
        return self.advance(encoded, encoded[photo], carry)[1]  # the image is the first input

    def advance(self, encoded: Tensor, word: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        h, c, *chosen = carry
        gates = self.w(torch.cat([word, h], 1))
        for at, matrices in enumerate(self.matrices if chosen else ()):
            gates = gates + chosen[0][:, at, None] * matrices(word, h)
        h, c = lstm(gates, c)
        return self.style_words.widen(h, chosen), (h, c, *chosen)

    def logits(self, output: Tensor) -> Tensor:
        return self.style_words.logits(self.output, output)
