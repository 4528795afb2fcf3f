"""The objectives that several architectures share: word cross-entropy, and self-critical training."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from threem.config import TrainingConfig
from threem.decoding.interface import State
from threem.metrics.reward import Cider
from threem.models.base import Batch, CaptionModel, Corpus, ParamGroup, Stage
from threem.text.vocabulary import END, PAD, START

MAX_SCHEDULED_SAMPLING = 0.25
SAMPLES = 5  # of each caption in self-critical training; each one's baseline is the mean of the others
POLICY_TEMPERATURE = 0.6  # the policy's temperature. At 1, label smoothing puts a random word into most samples

Reward = Callable[[Tensor, Tensor, Tensor], Tensor]  # the photos, styles and tokens of the samples


def paired_stages(
    network: CaptionModel, config: TrainingConfig, corpus: Corpus, part: nn.Module, at_once: int | None = None
) -> list[Stage]:
    """Cross-entropy on every caption with its photo, and then the self-critical epochs, if there are any."""
    words = Stage("words", partial(word_loss, network), [ParamGroup.of(config.learning_rate, part)], at_once=at_once)
    judge = cache(lambda style: Cider(corpus.references[style]))

    def critical_loss(batch: Batch) -> Tensor:
        pairs = torch.stack([batch.photo, batch.style], 1).unique(dim=0)
        return self_critical_loss(network, batch, pairs[:, 0], pairs[:, 1], partial(cider_reward, batch, judge))

    trained = [ParamGroup.of(config.self_critical_rate, part)]
    critical = Stage("self-critical", critical_loss, trained, every_reference=True, at_once=at_once and 1)
    return [words] * config.epochs + [critical] * config.self_critical_epochs


def teacher_forced(tokens: Tensor, read: Tensor | None = None) -> tuple[PackedSequence, Tensor]:
    """What the decoder reads, and the word expected after each."""
    lengths = (tokens[:, 1:] != PAD).sum(1).cpu()
    both = torch.stack([tokens[:, :-1] if read is None else read, tokens[:, 1:]], 2)
    packed = pack_padded_sequence(both, lengths, batch_first=True, enforce_sorted=False)
    return packed._replace(data=packed.data[:, 0]), packed.data[:, 1]


def word_loss(network: CaptionModel, batch: Batch) -> Tensor:
    """The mean over the batch's words, with teacher forcing or scheduled sampling."""
    config = network.spec.config.training
    style = batch.style
    read = None
    if network.spec.learns_neutral:
        style = style.masked_fill(torch.rand_like(style.float()) < config.style_dropout, network.spec.neutral)
    encoded = network.encode(batch.inputs)
    if rate := min(MAX_SCHEDULED_SAMPLING, config.scheduled_sampling * (batch.epoch // 5)):
        read = scheduled_sampling_inputs(network.start(encoded, batch.photo, style), batch.tokens[:, :-1], rate)
    return sentence_loss(network, encoded, batch.photo, style, batch.tokens, read)


def sentence_loss(
    network: CaptionModel, encoded: Any, photo: Tensor, style: Tensor, tokens: Tensor, read: Tensor | None = None
) -> Tensor:
    words, expected = teacher_forced(tokens, read)
    smoothing = network.spec.config.training.label_smoothing
    return cross_entropy(network(encoded, photo, style, words), expected, label_smoothing=smoothing)


@torch.no_grad()
def scheduled_sampling_inputs(state: State, words: Tensor, rate: float) -> Tensor:
    """Replace each word after the start, at `rate`, by a sample from the model given the words before it."""
    mixed = words.clone()
    for position in range(1, words.shape[1]):
        logprobs, state = state.step(mixed[:, position - 1])
        mixed[:, position] = torch.where(torch.rand_like(logprobs[:, 0]) < rate, _draw(logprobs), words[:, position])
    torch.clear_autocast_cache()  # or the weights' narrow copies, made here without a gradient, would be used again
    return mixed


def self_critical_loss(network: CaptionModel, batch: Batch, photo: Tensor, style: Tensor, reward: Reward) -> Tensor:
    """-(reward - baseline) x log p(sample). Dropout is off, so that the samples are of the model that learns."""
    network.eval()
    photo = photo.repeat_interleave(SAMPLES)
    style = style.repeat_interleave(SAMPLES)
    encoded = network.encode(batch.inputs)
    with torch.no_grad():
        tokens = _sample(network.start(encoded, photo, style), len(photo), batch.tokens.shape[1] + 2, photo.device)
        rewards = reward(photo, style, tokens).view(-1, SAMPLES)
        advantage = ((rewards - rewards.mean(1, keepdim=True)) * SAMPLES / (SAMPLES - 1)).flatten()
    words, expected = teacher_forced(tokens)
    assert words.sorted_indices is not None
    row = torch.cat([words.sorted_indices[:count] for count in words.batch_sizes.tolist()])
    nll = cross_entropy(network(encoded, photo, style, words) / POLICY_TEMPERATURE, expected, reduction="none")
    loss = (advantage[row] * nll).mean()
    return loss - loss.detach() - rewards.mean()  # its value says nothing, so the log shows minus the reward


def cider_reward(batch: Batch, judge: Callable[[int], Cider], photo: Tensor, style: Tensor, tokens: Tensor) -> Tensor:
    """CIDEr-D on token ids. The end counts as a word, or captions would learn to break off after "with a"."""
    references: dict[tuple[int, int], list[Sequence[int]]] = {}
    for at, voice, words in zip(batch.photo.tolist(), batch.style.tolist(), unpadded(batch.tokens), strict=True):
        references.setdefault((at, voice), []).append(words)
    truths = {key: [judge(key[1]).weigh(words) for words in each] for key, each in references.items()}
    samples = zip(photo.tolist(), style.tolist(), unpadded(tokens), strict=True)
    scores = [judge(voice).score(words, truths[at, voice]) for at, voice, words in samples]
    return torch.tensor(scores, device=tokens.device)


def unpadded(tokens: Tensor) -> list[list[int]]:
    """Each row's words, with its end."""
    return [[token for token in row if token != PAD] for row in tokens[:, 1:].tolist()]


def _sample(state: State, rows: int, longest: int, device: torch.device) -> Tensor:
    """The policy gradient needs draws from the model's own distribution, so none of the search's rules may apply."""
    tokens = torch.full((rows, longest), PAD, device=device)
    tokens[:, 0] = START
    live = torch.arange(rows, device=device)
    for position in range(1, longest):
        logprobs, state = state.step(tokens[live, position - 1])
        logprobs[:, :END] = -torch.inf
        tokens[live, position] = drawn = _draw((logprobs / POLICY_TEMPERATURE).log_softmax(1))
        going = (drawn != END).nonzero()[:, 0]
        if not len(going):
            break
        state = state.select(going)
        live = live[going]
    torch.clear_autocast_cache()  # as in `with_own_words`
    return tokens


def _draw(logprobs: Tensor) -> Tensor:
    """By the running sum, which takes one random number a row and not one a word."""
    sums = logprobs.float().exp().nan_to_num().cumsum(1)
    points = (1 - torch.rand_like(sums[:, :1])) * sums[:, -1:]
    return torch.searchsorted(sums, points)[:, 0].clamp(END, sums.shape[1] - 1)
