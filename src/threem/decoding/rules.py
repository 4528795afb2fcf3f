"""The rules of the search. Each one closes tokens to a row, in place, given what the row has written.

`closed` is (rows, vocabulary), and `written` is (rows, length) without the start token.
"""

import torch
from torch import Tensor

from threem.decoding.interface import Lexicon


def closed_tokens(written: Tensor, size: int, lexicon: Lexicon, limit: int, block_trigrams: bool) -> Tensor:
    closed = written.new_zeros((len(written), size), dtype=torch.bool)
    closed[:, list(lexicon.never)] = True
    no_immediate_repeat(closed, written)
    if block_trigrams:
        no_repeated_trigram(closed, written)
    no_loose_end(closed, written, lexicon)
    end_by_the_limit(closed, written, lexicon, limit)
    return closed


def no_immediate_repeat(closed: Tensor, written: Tensor) -> None:
    closed.scatter_(1, written[:, -1:], True)


def no_repeated_trigram(closed: Tensor, written: Tensor) -> None:
    if written.shape[1] < 3:
        return
    same_pair = (written[:, :-2] == written[:, -2:-1]) & (written[:, 1:-1] == written[:, -1:])
    rows, starts = same_pair.nonzero(as_tuple=True)
    closed[rows, written[rows, starts + 2]] = True


def no_loose_end(closed: Tensor, written: Tensor, lexicon: Lexicon) -> None:
    """No empty caption, and no sentence that ends on "a" or "with"."""
    enders = written.new_tensor([lexicon.end, *lexicon.stops])
    if written.shape[1] == 0:
        closed[:, enders] = True
    else:
        closed[:, enders] |= _hangs(written, lexicon)[:, None]


def end_by_the_limit(closed: Tensor, written: Tensor, lexicon: Lexicon, limit: int) -> None:
    """The last token that fits must be one that a caption can end on, and only the end may follow it."""
    if written.shape[1] == limit - 1:
        closed[:, list(lexicon.dangling)] = True
        closed[:, list(lexicon.marks)] |= _hangs(written, lexicon)[:, None]
    elif written.shape[1] >= limit:
        closed[:] = True
        closed[:, lexicon.end] = False


def _hangs(written: Tensor, lexicon: Lexicon) -> Tensor:
    """Whether each row stands on a dangling token, or on one with only punctuation after it."""
    dangling = torch.isin(written, written.new_tensor(lexicon.dangling))
    word = ~torch.isin(written, written.new_tensor(lexicon.marks)) & ~dangling
    words_from_here = word.flip(1).cumsum(1).flip(1)
    return (dangling & (words_from_here == 0)).any(1)
