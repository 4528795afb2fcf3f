"""Many candidates for a reward model to choose among.

`search` samples too, but it sorts and masks the whole vocabulary for every row, which is slow for best-of-N. It also
has no way to give a caption's reward. This looks at the top-k tokens alone, and leaves faults to the ranking.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from threem.decoding.interface import Hypothesis, State, TokenClasses

TOP_K = 32
MIN_P = 0.03  # of the likeliest token's probability, after the temperature
NOISE_SIZE = 2**20


class Draw(NamedTuple):
    row: int  # of the state that it starts from
    seed: int
    most_tokens: int


@torch.inference_mode()
def sample(
    state: State,
    draws: Sequence[Draw],
    token_classes: TokenClasses,
    temperature: float,
    rewards_of: Callable[[State], Tensor],
    device: torch.device,
) -> list[Hypothesis]:
    """One hypothesis for each draw, from its own seed alone. Draws share a row for as long as they write the same.

    It draws by the Gumbel-max trick, so that a rounding error changes a token only where two were all but tied.
    """
    steps = max(draw.most_tokens for draw in draws) + 1
    generators = (torch.Generator().manual_seed(draw.seed) for draw in draws)
    offsets = torch.stack([torch.randint(NOISE_SIZE, (steps,), generator=one) for one in generators])
    never = torch.tensor(token_classes.never, dtype=torch.long)
    written: list[list[int]] = [[] for _ in draws]
    totals = [0.0] * len(draws)
    found: dict[int, Hypothesis] = {}
    live = list(range(len(draws)))
    rows = [draw.row for draw in draws]  # each live draw's
    tokens = [token_classes.start] * (max(rows) + 1)  # what each row reads next

    for step in range(steps):
        all_logprobs, state = state.step(torch.tensor(tokens, device=device))
        logprobs, choices = (part.cpu()[rows] for part in all_logprobs.topk(min(TOP_K, all_logprobs.shape[1])))
        blocked = torch.isin(choices, never) | ((choices == token_classes.end) & (step == 0))
        if token_classes.forbid:
            for at, draw in enumerate(live):
                forbidden = torch.tensor(list(token_classes.forbid(written[draw])), dtype=torch.long)
                blocked[at] |= torch.isin(choices[at], forbidden)
        scores = logprobs.masked_fill(blocked, -math.inf) / temperature
        scores[scores < scores.amax(1, keepdim=True) + math.log(MIN_P)] = -math.inf
        noise = _gumbel_noise()[(choices + offsets[live, step, None]) % NOISE_SIZE]
        picks = (scores + noise).argmax(1, keepdim=True)

        rewards = rewards_of(state).tolist()
        outcomes = (choices.gather(1, picks)[:, 0], logprobs.gather(1, picks)[:, 0], blocked.all(1))
        branches: dict[tuple[int, int], int] = {}  # a row and its next token, to the row that they become
        going = {}
        for draw, row, token, logprob, stuck in zip(live, rows, *(part.tolist() for part in outcomes), strict=True):
            totals[draw] += logprob
            if token == token_classes.end or stuck or step == draws[draw].most_tokens:
                finished = token == token_classes.end and not stuck
                mean = totals[draw] / (step + 1)
                found[draw] = Hypothesis(tuple(written[draw]), mean, finished, rewards[row])
            else:
                written[draw].append(token)
                going[draw] = branches.setdefault((row, token), len(branches))
        if not going:
            break
        live = list(going)
        rows = list(going.values())
        tokens = [token for _, token in branches]
        state = state.select(torch.tensor([row for row, _ in branches], device=device))
    return [found[draw] for draw in range(len(draws))]


@cache
def _gumbel_noise() -> Tensor:
    uniform = torch.rand(NOISE_SIZE, generator=torch.Generator().manual_seed(0)).clamp(min=1e-9)
    return -(-uniform.log()).log()
