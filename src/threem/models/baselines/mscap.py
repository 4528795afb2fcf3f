"""MSCap (Guo et al. 2019): a generator that gates the image in late, and three critics of its soft words."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad, softplus

from threem.config import TrainingConfig
from threem.models.base import Batch, Corpus, ModelSpec, ParamGroup, Stage
from threem.models.baselines.critics import BackTranslator, SentenceClassifier, frozen
from threem.models.baselines.stepwise import Carry, OnPooledImage
from threem.models.layers.lstm import FeatureLayer, lstm, to_fp32
from threem.models.objectives import sentence_loss, word_loss
from threem.text.vocabulary import END, START

ADVERSARIAL = 0.2
BACK_TRANSLATION = 5.0  # the classifier's weight is the setting `style_weight`
CRITIC_RATE = 5e-4
MIN_GUMBEL_TEMPERATURE = 0.1


class MsCap(OnPooledImage):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, 2 * spec.config.model.hidden_size)
        config = self.config
        hidden = self.config.hidden_size
        self.image = FeatureLayer(spec.pooled, hidden, config.dropout)
        self.styles = nn.Embedding(spec.style_ids, config.style_size)
        self.lstm = nn.Linear(config.word_size + config.style_size + hidden, 4 * hidden)
        self.w_l = nn.Linear(hidden, hidden)
        size = config.attention_size
        self.gate = nn.Sequential(nn.Linear(3 * hidden, size), nn.Tanh(), nn.Linear(size, 1), nn.Sigmoid())
        self.discriminator = SentenceClassifier(spec.words, size, 1)
        self.classifier = SentenceClassifier(spec.words, size, len(spec.styles))
        self.translator = BackTranslator(spec.words, size)

    def stages(self, config: TrainingConfig, corpus: Corpus) -> list[Stage]:
        critics: list[nn.Module] = [self.classifier, self.translator, self.discriminator]

        def trained(rate: float, critic_rate: float, count: int) -> list[ParamGroup]:
            return [
                ParamGroup.of(rate, self, but=critics),
                *(ParamGroup.of(critic_rate, one) for one in critics[:count]),
            ]

        rate = config.learning_rate
        first = Stage("words", self._first_loss, trained(rate, rate, 2), "factual", "styled", judged=False)
        parts = trained(config.style_rate, CRITIC_RATE, 3)
        second = Stage("adversarial", self._second_loss, parts, "factual", "styled", judged=False)
        return [first] * config.epochs + [second] * config.style_epochs

    def _first_loss(self, batch: Batch) -> Tensor:
        """The back-translator warms up by copying, or its first gradients to the generator would be noise."""
        copying: Tensor = self.translator(batch.tokens[::2, 1:], batch.tokens[::2])
        return self._on_real_sentences(batch) + copying

    def _on_real_sentences(self, batch: Batch) -> Tensor:
        style, tokens = batch.unpaired
        loss = word_loss(self, batch) + sentence_loss(self, None, style, style, tokens)
        for styles, sentences in ((style, tokens), (batch.style, batch.tokens)):
            loss = loss + cross_entropy(self.classifier(sentences[:, 1:]), styles) / 2
        return loss

    def _second_loss(self, batch: Batch) -> Tensor:
        photo = batch.photo[::2]
        factual = batch.tokens[::2]
        real = batch.unpaired.tokens[:, 1:]
        style = photo.new_tensor(self.styled)[torch.randint_like(photo, len(self.styled))]
        temperature = max(MIN_GUMBEL_TEMPERATURE, MIN_GUMBEL_TEMPERATURE ** (2 * batch.done))
        soft = self.soft_words(self.encode(batch.inputs), photo, style, real.shape[1], temperature)
        detecting = softplus(-self.discriminator(real)).mean() + softplus(self.discriminator(soft.detach())).mean()
        fooling = softplus(-frozen(self.discriminator, soft)).mean()
        styling = cross_entropy(frozen(self.classifier, soft), style)
        weight = self.spec.config.training.style_weight
        steering: Tensor = ADVERSARIAL * fooling + weight * styling + BACK_TRANSLATION * self.translator(soft, factual)
        return self._on_real_sentences(batch) + detecting + steering

    def soft_words(self, encoded: Tensor, photo: Tensor, style: Tensor, steps: int, temperature: float) -> Tensor:
        """(rows, steps, words): each step reads the last one's mix of words. They fade out as the end gets likely."""
        carry = self.begin(encoded, photo, style)
        word = self.words(torch.full_like(photo, START))
        mixes = []
        for _ in range(steps):
            output, carry = self.advance(encoded, word, carry)
            mixes.append((to_fp32(self.output(output)) / temperature).softmax(1))
            word = to_fp32(mixes[-1] @ self.words.weight)
        soft = torch.stack(mixes, 1)
        going = (1 - soft[:, :-1, END]).clamp(min=1e-6).log().cumsum(1).exp()
        return soft * pad(going, (1, 0), value=1)[..., None]

    def begin(self, encoded: Tensor | None, photo: Tensor, style: Tensor) -> Carry:
        voice = self.styles(style)
        zero = voice.new_zeros(len(style), self.config.hidden_size)
        return (zero, zero, voice) if encoded is None else (zero, zero, voice, encoded[photo])

    def advance(self, encoded: Tensor | None, word: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        h, m, voice, *image = carry
        h, m = lstm(self.lstm(torch.cat([word, voice, h], 1)), m)  # the LSTM never reads the image
        context = self.w_l(h).sigmoid() * m.tanh()
        for z in image:  # with none, the gate is 1
            g = self.gate(torch.cat([context, h, z], 1))
            context = g * context + (1 - g) * z
        return torch.cat([context, h], 1), (h, m, voice, *image)
