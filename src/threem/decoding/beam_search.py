"""Length-normalised beam search over many captions at once, or top-p sampling under the same rules.

Best-of-N sampling for a prompted model is in `sampling.py`.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from threem.config import DecodingConfig
from threem.decoding.interface import Hypothesis, State, TokenClasses
from threem.decoding.rules import LogitRules

TOP_P = 0.95  # sampling leaves out the least likely tokens that make up the rest


@torch.inference_mode()
def search(
    state: State,
    seeds: Sequence[int],
    token_classes: TokenClasses,
    options: DecodingConfig,
    limit: int,
    device: torch.device,
    *,
    by_total: bool = False,
) -> list[list[Hypothesis]]:
    """For each row of `state`, its hypotheses from best to worst. A row samples from its own seed alone.

    A row is a *group* of up to `width` beams here, and leaves the batch as soon as it is settled. `by_total` says
    that only the finished one with the highest total log-probability is wanted, which is settled sooner.
    """
    width = 1 if options.sample else max(options.beam, options.n)
    generators = [torch.Generator().manual_seed(seed) for seed in seeds] if options.sample else []
    found: list[list[Hypothesis]] = [[] for _ in seeds]
    groups = list(range(len(seeds)))
    written = torch.full((len(seeds), 1), token_classes.start, device=device)  # (groups x beams, 1 + length)
    totals = torch.zeros(len(seeds), 1, device=device)  # (groups, beams)
    cut = torch.zeros(len(seeds), dtype=torch.bool, device=device)  # by the length limit
    rules = None

    for length in itertools.count(1):
        logprobs, state = state.step(written[:, -1])
        size = logprobs.shape[1]
        beams = totals.shape[1]
        rules = rules or LogitRules(token_classes, size, limit, options.block_trigrams, device)
        blocked, cut_here = rules.blocked_tokens(written[:, 1:], logprobs.argmax(1))
        cut = cut | cut_here
        scores = (totals.view(-1, 1) + logprobs.masked_fill(blocked, -math.inf)).view(len(groups), -1)
        if options.sample:
            picks = _draw(scores, [generators[group] for group in groups], options.temperature)
        else:  # twice the width, so that the beam stays full however many of them end here
            picks = scores.topk(min(2 * width, scores.shape[1])).indices
        scores = scores.gather(1, picks)
        tokens = picks % size
        sources = picks // size + beams * torch.arange(len(groups), device=device)[:, None]

        ends = tokens == token_classes.end
        at, rank = (ends & scores.isfinite())[:, :width].nonzero(as_tuple=True)
        ended = (at, written[sources[at, rank], 1:], scores[at, rank], cut[sources[at, rank]])
        for place, words, total, was_cut in zip(*(part.tolist() for part in ended), strict=True):
            found[groups[place]].append(Hypothesis(tuple(words), total / length, not was_cut))

        totals, kept = scores.masked_fill(ends, -math.inf).topk(min(width, scores.shape[1]))
        live = []
        for place, best_open in enumerate(totals[:, 0].tolist()):
            own = found[groups[place]]
            unbeatable = by_total and any(one.finished and one.total_logprob >= best_open for one in own)
            if not (unbeatable or _is_done(own, best_open / length, width)):
                live.append(place)
        if not live:
            break
        groups = [groups[place] for place in live]
        totals = totals[live]
        rows = sources.gather(1, kept)[live].flatten()
        tokens = tokens.gather(1, kept)[live].view(-1, 1)
        written = torch.cat([written[rows], tokens], dim=1)
        cut = cut[rows]
        state = state.select(rows)

    return [sorted(each, key=lambda one: (not one.finished, -one.logprob)) for each in found]


def _is_done(found: list[Hypothesis], best_open: float, width: int) -> bool:
    """Whether `width` captions have ended that are each better than the best open beam is so far."""
    return not math.isfinite(best_open) or sum(one.logprob >= best_open for one in found) >= width


def _draw(scores: Tensor, generators: list[torch.Generator], temperature: float) -> Tensor:
    probabilities, order = (scores / temperature).softmax(1).sort(descending=True, stable=True)
    points = TOP_P * torch.cat([torch.rand(1, generator=generator) for generator in generators])
    return order.gather(1, (probabilities.cumsum(1) < points.to(scores.device)[:, None]).sum(1, keepdim=True))
