"""The rules of the search. They act on words, of one token or several, and block tokens for a row.

`blocked` is (rows, vocabulary), and `written` is (rows, length) without the start token. A mark counts as a word.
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
        self.of = mask(*token_classes.of)
        self.never_before_of = mask(*token_classes.never_before_of)
        self.end = mask(token_classes.end)
        self.enders = mask(token_classes.end, *token_classes.stops)
        self.most_tokens = TOKENS_A_WORD * (limit + 2) if token_classes.pieces else limit

    def blocked_tokens(self, written: Tensor, greedy_token: Tensor) -> tuple[Tensor, Tensor]:
        """What each row may not write next, and whether the length limit keeps it from its greedy token."""
        starts_word = ~self.pieces[written]
        starts_word[:, :1] = True
        words = starts_word.sum(1)
        dangles = self._dangles(written)
        blocked = self.never.repeat(len(written), 1)
        self._no_immediate_repeat(blocked, written, starts_word)
        if self.token_classes.pieces:
            self._no_repeated_subwords(blocked, written, starts_word)
        if written.shape[1]:  # where "in front" would repeat, the next best can be "in of"
            blocked[self.never_before_of[written[:, -1]]] |= self.of
        if self.block_trigrams and written.shape[1] >= 3:
            self._no_repeated_trigram(blocked, written, starts_word)
        blocked[dangles | (words == 0)] |= self.enders  # no empty caption, and no sentence that ends on "a" or "with"
        if self.token_classes.forbid:
            for row, tokens in enumerate(written.tolist()):
                blocked[row, list(self.token_classes.forbid(tokens))] = True
        cut = self._end_by_the_limit(blocked, words, dangles, greedy_token, written.shape[1] >= self.most_tokens)
        end = self.token_classes.end  # a row to which the rules leave no word may end where it stands
        blocked[:, end] &= ~(blocked[:, :end].all(1) & blocked[:, end + 1 :].all(1))
        return blocked, cut

    def _no_immediate_repeat(self, blocked: Tensor, written: Tensor, starts_word: Tensor) -> None:
        last = written[:, -1:]
        blocked.scatter_(1, last, blocked.gather(1, last) | starts_word[:, -1:])

    def _no_repeated_subwords(self, blocked: Tensor, written: Tensor, starts_word: Tensor) -> None:
        """Block the token that would complete a second copy of the last word, if that has several tokens.

        Emoji may repeat.
        """
        for row, (tokens, starts) in enumerate(zip(written.tolist(), starts_word.tolist(), strict=True)):
            last_two = [index for index, start in enumerate(starts) if start][-2:]
            if len(last_two) == 2:
                previous = tokens[last_two[0] : last_two[1]]
                if tokens[last_two[1] :] == previous[:-1] and previous[0] in self.token_classes.letter_starts:
                    blocked[row, previous[-1]] = True

    def _no_repeated_trigram(self, blocked: Tensor, written: Tensor, starts_word: Tensor) -> None:
        places = torch.arange(written.shape[1], device=written.device)
        number = starts_word.cumsum(1) - 1
        inside = places - (places * starts_word).cummax(1).values  # a token's place in its word
        words = torch.zeros_like(written).scatter_add_(1, number, (written + 1) * (1 + 1_000_003 * inside**3))  # hashes
        firsts = torch.zeros_like(written).scatter_add_(1, number, written * starts_word)
        last = number[:, -1:]
        same_pair = (words[:, :-2] == words.gather(1, (last - 1).clamp(min=0))) & (
            words[:, 1:-1] == words.gather(1, last)
        )
        rows, starts = (same_pair & (places[2:] <= last)).nonzero(as_tuple=True)
        blocked[rows, firsts[rows, starts + 2]] = True

    def _end_by_the_limit(
        self, blocked: Tensor, words: Tensor, dangles: Tensor, greedy_token: Tensor, out_of_tokens: bool
    ) -> Tensor:
        """The last word that fits must be one that a caption can end on. Only its own pieces and an end may follow."""
        one_word_left = words == self.limit - 1
        at_limit = (words >= self.limit) | out_of_tokens
        if not (one_word_left | at_limit).any():
            return at_limit
        blocked[one_word_left] |= self.dangling
        blocked[one_word_left & dangles] |= self.marks
        may_stop = (words == self.limit) & (not out_of_tokens)
        mid_word = may_stop & self.pieces[greedy_token]
        blocked[at_limit & mid_word] |= ~self.pieces
        blocked[at_limit & ~mid_word & may_stop] |= ~self.enders
        blocked[at_limit & ~mid_word & ~may_stop] |= ~self.end
        return at_limit & ~mid_word & ~torch.where(may_stop, self.enders[greedy_token], self.end[greedy_token])

    def _dangles(self, written: Tensor) -> Tensor:
        """Whether each row stands on a dangling token, or on one with only punctuation after it."""
        dangling = self.dangling[written]
        words_from_here = (~self.marks[written] & ~dangling).flip(1).cumsum(1).flip(1)
        return (dangling & (words_from_here == 0)).any(1)
