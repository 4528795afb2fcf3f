"""StyleNet (Gan et al. 2017): each gate's input matrix is U S V, and a style has its own S.

The paper trains one model a style. Styled text trains nothing that is shared, so one model holds them all here.
"""

import torch
from torch import Tensor, nn

from threem.config import TrainingConfig
from threem.models.base import Batch, Corpus, ModelSpec, ParamGroup, Stage
from threem.models.baselines.stepwise import Carry, OnPooledImage, StyleWords, favour_the_image
from threem.models.layers.lstm import FeatureLayer, to_fp32
from threem.models.objectives import sentence_loss, word_loss

NOISE = 0.1  # in the image's place. At the size of an image, it teaches a style's S to wipe whatever came first


class StyleNet(OnPooledImage):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, spec.config.model.hidden_size)
        config = self.config
        factors = self.config.feature_size
        self.image = FeatureLayer(spec.pooled, config.word_size, config.dropout, rectify=False)
        self.v = nn.Linear(config.word_size, 4 * factors, bias=False)
        self.s = nn.Parameter(torch.eye(factors).repeat(4, 1, 1))  # the factual style's
        # A style's S is kept as its difference from that, so it starts there, and follows as the shared parts move.
        self.s_change = nn.Parameter(torch.zeros(len(self.styled), 4, factors, factors))
        self.u = nn.Parameter(torch.randn(4, factors, config.hidden_size) * factors**-0.5)
        nn.init.normal_(self.v.weight, std=config.word_size**-0.5)  # so that an input keeps its size through all three
        self.w = nn.Linear(config.hidden_size, 4 * config.hidden_size)
        favour_the_image(self.image, self.words, self.w.bias)
        self.style_words = StyleWords(config.hidden_size, config.style_size, len(self.styled), spec.words)

    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        mine = [self.s_change, *self.style_words.parameters()]
        shared = [ParamGroup(config.learning_rate, [p for p in self.parameters() if p not in set(mine)])]
        factual = Stage("factual", lambda batch: word_loss(self, batch), shared, "factual", judged=False)
        own = [ParamGroup(config.style_rate, mine)]
        styled = Stage("styled text", self._language_loss, own, "none", "styled", judged=False)
        turns = min(config.style_epochs, config.epochs)
        return (
            [factual] * (config.epochs - turns) + [factual, styled] * turns + [styled] * (config.style_epochs - turns)
        )

    def _language_loss(self, batch: Batch) -> Tensor:
        style, tokens = batch.unpaired
        noise = NOISE * torch.randn(len(style), self.config.word_size, device=style.device)
        return sentence_loss(self, noise, torch.arange(len(style), device=style.device), style, tokens)

    def begin(self, encoded: Tensor, photo: Tensor, style: Tensor) -> Carry:
        zero = encoded.new_zeros(len(photo), self.config.hidden_size)
        chosen = (style[:, None] == style.new_tensor(self.styled)).to(encoded.dtype)
        # The image is the first input. It passes the factual S, since a style's own has learned to ignore noise there.
        carry = self.advance(encoded, encoded[photo], (zero, zero))[1]
        return (*carry, chosen) if chosen.any() else carry

    def advance(self, encoded: Tensor, word: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        h, c, *chosen = carry
        inner = self.v(word).unflatten(1, (4, -1)).transpose(0, 1)  # (gates, rows, factors)
        factors = inner @ self.s
        if chosen:
            factors = factors + (inner @ self.s_change * chosen[0].T[:, None, :, None]).sum(0)
        input_gate, forget_gate, new, show = to_fp32(factors @ self.u) + self.w(h).unflatten(1, (4, -1)).transpose(0, 1)
        c = forget_gate.sigmoid() * c + input_gate.sigmoid() * new.tanh()
        h = show.sigmoid() * c  # the paper has no tanh here
        return self.style_words.widen(h, chosen), (h, c, *chosen)

    def logits(self, output: Tensor) -> Tensor:
        return self.style_words.logits(self.output, output)
