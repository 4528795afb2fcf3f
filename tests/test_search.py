import itertools
import math
from dataclasses import dataclass, replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from threem.config import DecodingConfig
from threem.decoding.beam_search import search
from threem.decoding.guidance import ClassifierFreeGuidance
from threem.decoding.interface import TokenClasses
from threem.decoding.sampling import Draw, sample

START, END, UNKNOWN, A, COMMA, BANG, DOG, CAT, RUNS = range(9)
LEXICON = TokenClasses(START, END, never=(START, UNKNOWN), dangling=(A, COMMA), marks=(COMMA, BANG), stops=(BANG,))
NO_RULES = TokenClasses(START, END, never=(START,))


@dataclass(frozen=True)
class Chain:
    """A model whose next token depends on the last one and on the row's own table."""

    tables: torch.Tensor

    def step(self, tokens):
        return self.tables[torch.arange(len(tokens)), tokens].log_softmax(1), self

    def select(self, rows):
        return replace(self, tables=self.tables[rows])


def chains(seed, rows=1, end=0.0):
    tables = 2 * torch.randn(rows, 9, 9, generator=torch.Generator().manual_seed(seed))
    tables[:, :, END] += end
    return tables


def find(tables, limit=8, token_classes=LEXICON, seeds=None, **options):
    return search(
        Chain(tables), seeds or range(len(tables)), token_classes, DecodingConfig(**options), limit, tables.device
    )


def mean_logprob(table, tokens):
    path = [START, *tokens, END]
    return sum(table.log_softmax(1)[a, b].item() for a, b in itertools.pairwise(path)) / (len(path) - 1)


@pytest.mark.parametrize("seed", range(20))
def test_a_beam_of_one_is_greedy(seed):
    [table], tokens = chains(seed), [START]
    while len(tokens) <= 8 and tokens[-1] != END:
        closed = {START, tokens[-1]} | ({END} if len(tokens) == 1 else set())
        tokens.append(max(set(range(9)) - closed, key=lambda token: table[tokens[-1], token]))
    best = find(table[None], token_classes=NO_RULES, beam=1, block_trigrams=False)[0][0]
    assert list(best.tokens) == [token for token in tokens[1:] if token != END]


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_finds_the_best_caption_by_mean_logprob(seed):
    [table], words = chains(seed), (A, DOG, CAT, RUNS)
    token_classes = TokenClasses(START, END, never=(START, UNKNOWN, COMMA, BANG))
    every = [c for n in (1, 2, 3) for c in itertools.product(words, repeat=n) if all(map(int.__ne__, c, c[1:]))]
    best = max(find(table[None], limit=3, token_classes=token_classes, beam=100)[0], key=lambda one: one.logprob)
    assert best.tokens == max(every, key=lambda tokens: mean_logprob(table, tokens))


@given(st.integers(0, 10**6), st.integers(1, 14), st.integers(1, 5), st.booleans(), st.sampled_from([0.0, -30.0]))
def test_every_caption_obeys_the_rules(seed, limit, beam, sample, end):
    [table] = chains(seed, end=end)
    found = find(table[None], limit, beam=beam, sample=sample)[0]
    assert found
    assert len({one.tokens for one in found}) == len(found)
    for one in found:
        trigrams = list(zip(one.tokens, one.tokens[1:], one.tokens[2:], strict=False))
        assert 1 <= len(one.tokens) <= limit
        assert not {START, END, UNKNOWN} & set(one.tokens)
        assert all(a != b for a, b in itertools.pairwise(one.tokens))
        assert len(set(trigrams)) == len(trigrams)
        assert [token for token in one.tokens if token != BANG][-1] not in (A, COMMA)
        assert one.logprob == pytest.approx(mean_logprob(table, one.tokens), abs=1e-4)


def test_where_no_beam_ends_the_best_unfinished_one_is_flagged():
    best = find(chains(0, end=-50), limit=5)[0][0]
    assert (len(best.tokens), best.finished) == (5, False)
    assert find(chains(0, end=5), limit=5)[0][0].finished


def test_a_vocabulary_of_one_word_still_gives_a_caption():
    token_classes = TokenClasses(START, END, never=tuple(set(range(9)) - {END, DOG}))
    assert [one.tokens for one in find(chains(0), token_classes=token_classes)[0]] == [(DOG,)]


@pytest.mark.parametrize("options", [{"beam": 1}, {"beam": 4}, {"sample": True}], ids=str)
def test_a_caption_does_not_depend_on_its_batch(options):
    tables = chains(1, rows=12)
    assert find(tables, **options) == [find(tables[at : at + 1], seeds=[at], **options)[0] for at in range(12)]


@pytest.mark.parametrize("seed", range(10))
def test_settling_early_finds_the_same_likeliest_caption(seed):
    tables = chains(seed, rows=8, end=1)

    def likeliest(by_total):
        found = search(Chain(tables), range(8), LEXICON, DecodingConfig(beam=3), 8, tables.device, by_total=by_total)
        return [max(own, key=lambda one: (one.finished, one.total_logprob)) for own in found]

    assert likeliest(True) == likeliest(False)


def test_draws_that_share_rows_write_what_each_would_alone():
    tables = chains(2, rows=3)

    def drawn(tables, draws):
        return sample(Chain(tables), draws, LEXICON, 0.7, lambda state: state.tables[:, 0, 0], tables.device)

    draws = [Draw(row, seed, 4 + row) for row in range(3) for seed in range(12)]
    together = drawn(tables, draws)
    assert together == [drawn(tables[draw.row][None], [draw._replace(row=0)])[0] for draw in draws]
    assert 3 < len({one.tokens for one in together}) < len(draws)


def test_samples_follow_the_distribution():
    table = torch.full((9, 9), -30.0)
    table[:, END], table[START, DOG], table[START, CAT] = 0, math.log(0.7), math.log(0.3)
    found = find(table.expand(1000, 9, 9), sample=True, temperature=1)
    assert sum(each[0].tokens == (DOG,) for each in found) == pytest.approx(1000 * 0.7 / 0.95, abs=40)


def test_strength_pushes_among_plausible_tokens_only():
    styled, neutral = torch.full((2, 9, 9), 1e-9)
    styled[START, [DOG, CAT, RUNS]] = torch.tensor([0.59, 0.4, 0.01])
    neutral[START, [DOG, CAT, RUNS]] = torch.tensor([0.9, 0.1, 1e-9])
    both, start = Chain(torch.stack([styled, neutral]).log()), torch.tensor([START])
    torch.testing.assert_close(ClassifierFreeGuidance(both, torch.tensor([0.0])).step(start)[0].exp(), neutral[:1])
    pushed = ClassifierFreeGuidance(both, torch.tensor([2.0])).step(start)[0][0]
    assert pushed[CAT] - pushed[DOG] == pytest.approx(math.log((0.4**2 / 0.1) / (0.59**2 / 0.9)), abs=1e-4)
    assert pushed[RUNS].exp() < 0.01
