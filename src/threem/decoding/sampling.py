"""Many candidates for a reward model to choose among.

`search` samples too, but it sorts and masks the whole vocabulary for every row, which is slow for best-of-N. It also
has no way to give a caption's reward. This looks at the top-k tokens alone, and leaves faults to the ranking.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from threem.decoding.interface import Hypothesis, State, TokenClasses

TOP_K = 32
MIN_P = 0.03  # of the likeliest token's probability, after the temperature
NOISE_SIZE = 2**20


@torch.inference_mode()
def sample(
    state: State,
    seeds: Sequence[int],
    token_classes: TokenClasses,
    temperature: float,
    first_temperatures: Sequence[float],
    most_tokens: Sequence[int],
    rewards_of: Callable[[State], Tensor],
    device: torch.device,
) -> list[Hypothesis]:
    """One hypothesis for each row of `state`, from its own seed alone. Its first token has its own temperature.

    It draws by the Gumbel-max trick, so that a rounding error changes a token only where two were all but tied.
    """
    generators = (torch.Generator().manual_seed(seed) for seed in seeds)
    offsets = torch.stack([torch.randint(NOISE_SIZE, (max(most_tokens) + 1,), generator=one) for one in generators])
    never = torch.tensor(token_classes.never, dtype=torch.long)
    written: list[list[int]] = [[] for _ in seeds]
    totals = [0.0] * len(seeds)
    firsts = [0.0] * len(seeds)
    found: dict[int, Hypothesis] = {}
    live = list(range(len(seeds)))
    tokens = torch.full((len(seeds),), token_classes.start)

    for step in range(max(most_tokens) + 1):
        all_logprobs, state = state.step(tokens.to(device))
        logprobs, choices = (part.cpu() for part in all_logprobs.topk(min(TOP_K, all_logprobs.shape[1])))
        blocked = torch.isin(choices, never) | ((choices == token_classes.end) & (step == 0))
        if token_classes.forbid:
            for at, row in enumerate(live):
                blocked[at] |= torch.isin(
                    choices[at], torch.tensor(list(token_classes.forbid(written[row])), dtype=torch.long)
                )
        scores = logprobs.masked_fill(blocked, -math.inf)
        scores /= temperature if step else torch.tensor(first_temperatures)[:, None]
        scores[scores < scores.amax(1, keepdim=True) + math.log(MIN_P)] = -math.inf
        noise = _gumbel_noise()[(choices + offsets[live, step, None]) % NOISE_SIZE]
        picks = (scores + noise).argmax(1, keepdim=True)
        tokens = choices.gather(1, picks)[:, 0]

        going = []
        outcomes = (tokens, logprobs.gather(1, picks)[:, 0], blocked.all(1), rewards_of(state))
        for at, (token, logprob, stuck, reward) in enumerate(zip(*(part.tolist() for part in outcomes), strict=True)):
            row = live[at]
            totals[row] += logprob
            if step == 0:
                firsts[row] = logprob
            if token == token_classes.end or stuck or step == most_tokens[row]:
                finished = token == token_classes.end and not stuck
                found[row] = Hypothesis(tuple(written[row]), totals[row] / (step + 1), finished, firsts[row], reward)
            else:
                written[row].append(token)
                going.append(at)
        if not going:
            break
        if len(going) < len(live):
            live = [live[at] for at in going]
            tokens = tokens[going]
            state = state.select(torch.tensor(going, device=device))
    return [found[row] for row in range(len(seeds))]


@cache
def _gumbel_noise() -> Tensor:
    uniform = torch.rand(NOISE_SIZE, generator=torch.Generator().manual_seed(0)).clamp(min=1e-9)
    return -(-uniform.log()).log()
