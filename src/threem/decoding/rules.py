"""The rules of the search. They act on words, of one token or several, and close tokens to a row.

`closed` is (rows, vocabulary), and `written` is (rows, length) without the start token. A mark counts as a word.
"""

import torch
from torch import Tensor

from threem.decoding.interface import TokenClasses

TOKENS_A_WORD = 4  # at most, on average, where words come in pieces


class LogitRules:
    def __init__(
        self, token_classes: TokenClasses, size: int, limit: int, block_trigrams: bool, device: torch.device
    ) -> None:
        def mask(*tokens: int) -> Tensor:
            return torch.zeros(size, dtype=torch.bool).index_fill(0, torch.tensor(tokens).long(), True).to(device)

        self.token_classes = token_classes
        self.limit = limit
        self.block_trigrams = block_trigrams
        self.never = mask(*token_classes.never)
        self.pieces = mask(*token_classes.pieces)
        self.dangling = mask(*token_classes.dangling)
        self.marks = mask(*token_classes.marks)
        self.end = mask(token_classes.end)
        self.enders = mask(token_classes.end, *token_classes.stops)
        self.most_tokens = TOKENS_A_WORD * (limit + 2) if token_classes.pieces else limit

    def closed(self, written: Tensor, greedy_token: Tensor) -> tuple[Tensor, Tensor]:
        """What each row may not write next, and whether the length limit keeps it from its `favourite` token."""
        opens = ~self.pieces[written]
        opens[:, :1] = True
        words = opens.sum(1)
        dangles = self._dangles(written)
        closed = self.never.repeat(len(written), 1)
        self._no_immediate_repeat(closed, written, opens)
        if self.block_trigrams and written.shape[1] >= 3:
            self._no_repeated_trigram(closed, written, opens)
        closed[dangles | (words == 0)] |= self.enders  # no empty caption, and no sentence that ends on "a" or "with"
        if self.token_classes.forbid:
            for row, tokens in enumerate(written.tolist()):
                closed[row, list(self.token_classes.forbid(tokens))] = True
        cut = self._end_by_the_limit(closed, words, dangles, greedy_token, written.shape[1] >= self.most_tokens)
        end = self.token_classes.end  # a row to which the rules leave no word may end where it stands
        closed[:, end] &= ~(closed[:, :end].all(1) & closed[:, end + 1 :].all(1))
        return closed, cut

    def _no_immediate_repeat(self, closed: Tensor, written: Tensor, opens: Tensor) -> None:
        last = written[:, -1:]
        closed.scatter_(1, last, closed.gather(1, last) | opens[:, -1:])

    def _no_repeated_trigram(self, closed: Tensor, written: Tensor, opens: Tensor) -> None:
        places = torch.arange(written.shape[1], device=written.device)
        number = opens.cumsum(1) - 1
        inside = places - (places * opens).cummax(1).values  # a token's place in its word
        words = torch.zeros_like(written).scatter_add_(1, number, (written + 1) * (1 + 1_000_003 * inside**3))  # hashes
        firsts = torch.zeros_like(written).scatter_add_(1, number, written * opens)
        last = number[:, -1:]
        same_pair = (words[:, :-2] == words.gather(1, (last - 1).clamp(min=0))) & (
            words[:, 1:-1] == words.gather(1, last)
        )
        rows, starts = (same_pair & (places[2:] <= last)).nonzero(as_tuple=True)
        closed[rows, firsts[rows, starts + 2]] = True

    def _end_by_the_limit(
        self, closed: Tensor, words: Tensor, dangles: Tensor, greedy_token: Tensor, spent: bool
    ) -> Tensor:
        """The last word that fits must be one that a caption can end on. Only its own pieces and an end may follow."""
        last = words == self.limit - 1
        full = (words >= self.limit) | spent
        if not (last | full).any():
            return full
        closed[last] |= self.dangling
        closed[last & dangles] |= self.marks
        may_stop = (words == self.limit) & (not spent)
        mid_word = may_stop & self.pieces[greedy_token]
        closed[full & mid_word] |= ~self.pieces
        closed[full & ~mid_word & may_stop] |= ~self.enders
        closed[full & ~mid_word & ~may_stop] |= ~self.end
        return full & ~mid_word & ~torch.where(may_stop, self.enders[greedy_token], self.end[greedy_token])

    def _dangles(self, written: Tensor) -> Tensor:
        """Whether each row stands on a dangling token, or on one with only punctuation after it."""
        dangling = self.dangling[written]
        words_from_here = (~self.marks[written] & ~dangling).flip(1).cumsum(1).flip(1)
        return (dangling & (words_from_here == 0)).any(1)
