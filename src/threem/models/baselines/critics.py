"""Small networks that steer a baseline's training. None of them scores a result."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, pad

from threem.text.vocabulary import PAD


def frozen(module: nn.Module, *inputs: Tensor) -> Any:
    """The module's output, whose gradient reaches the inputs and not the module."""
    return functional_call(module, {name: weight.detach() for name, weight in module.named_parameters()}, inputs)


class SoftEmbedding(nn.Embedding):
    """Of tokens (rows, steps), or of a share of each word (rows, steps, words). Padding is zero."""

    def forward(self, words: Tensor) -> Tensor:
        return words @ self.weight if words.is_floating_point() else super().forward(words) * (words != PAD)[..., None]


class SentenceClassifier(nn.Module):
    """One convolution over three words, and the maximum over the sentence."""

    def __init__(self, words: int, size: int, classes: int) -> None:
        super().__init__()
        self.words = SoftEmbedding(words, size)
        self.dropout = nn.Dropout(0.3)
        self.window = nn.Linear(3 * size, size)
        self.output = nn.Linear(size, classes)

    def forward(self, words: Tensor) -> Tensor:
        windows = pad(self.dropout(self.words(words)), (0, 0, 2, 2)).unfold(1, 3, 1).flatten(2)
        logits: Tensor = self.output(self.dropout(self.window(windows).relu().amax(1)))
        return logits


class SentenceModel(nn.Module):
    """A GRU language model that reads a vector (rows, `given`) beside each word."""

    def __init__(self, words: int, size: int, given: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, size)
        self.dropout = nn.Dropout(0.2)
        self.gru = nn.GRU(size + given, 2 * size, batch_first=True)
        self.output = nn.Linear(2 * size, words)

    def forward(self, given: Tensor, tokens: Tensor) -> Tensor:
        """Each sentence's mean surprise a word."""
        words = self.dropout(self.words(tokens[:, :-1]))
        expected = tokens[:, 1:]
        states, _ = self.gru(torch.cat([words, given[:, None].expand(-1, words.shape[1], -1)], 2))
        logits = self.output(self.dropout(states)).flatten(0, 1)
        nlls = cross_entropy(logits, expected.flatten(), ignore_index=PAD, reduction="none")
        return nlls.view(expected.shape).sum(1) / (expected != PAD).sum(1)


class BackTranslator(nn.Module):
    def __init__(self, words: int, size: int) -> None:
        super().__init__()
        self.words = SoftEmbedding(words, size)
        self.encoder = nn.GRU(size, 2 * size, batch_first=True)
        self.decoder = SentenceModel(words, size, 2 * size)

    def forward(self, source: Tensor, tokens: Tensor) -> Tensor:
        """The loss of recovering `tokens` from `source`."""
        present = (source.sum(2) if source.is_floating_point() else source != PAD)[..., None]
        summary = (self.encoder(self.words(source))[0] * present).sum(1) / present.sum(1)
        loss: Tensor = self.decoder(summary, tokens).mean()
        return loss
