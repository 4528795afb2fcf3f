"""Word cross-entropy, with teacher forcing or scheduled sampling."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence

from threem.bundle.saved import Model
from threem.decoding.interface import State
from threem.text.vocabulary import PAD
from threem.training.batches import Batch

MOST_SAMPLING = 0.25


def word_loss(model: Model, batch: Batch, epoch: int) -> Tensor:
    """The mean over the batch's words. `epoch` counts from 0."""
    network, config, style = model.network, model.manifest.config.training, batch.style
    if model.manifest.neutral == len(model.manifest.styles):
        style = style.masked_fill(torch.rand_like(style.float()) < config.style_dropout, model.manifest.neutral)
    encoded = network.encode(batch.inputs)
    read, targets = batch.tokens[:, :-1], batch.tokens[:, 1:]
    if rate := min(MOST_SAMPLING, config.scheduled_sampling * (epoch // 5)):
        read = with_own_words(network.start(encoded, batch.photo, style), read, rate)
    lengths = (targets != PAD).sum(1).cpu()
    words, expected = (
        pack_padded_sequence(t, lengths, batch_first=True, enforce_sorted=False) for t in (read, targets)
    )
    logits = network(encoded, batch.photo, style, words)
    return cross_entropy(logits, expected.data, label_smoothing=config.label_smoothing)


@torch.no_grad()
def with_own_words(state: State, words: Tensor, rate: float) -> Tensor:
    """Replace each word after the start, at `rate`, by a sample from the model given the words before it."""
    mixed = words.clone()
    for position in range(1, words.shape[1]):
        logprobs, state = state.step(mixed[:, position - 1])
        own = torch.distributions.Categorical(logits=logprobs.nan_to_num(), validate_args=False).sample()
        mixed[:, position] = torch.where(torch.rand_like(logprobs[:, 0]) < rate, own, words[:, position])
    return mixed
