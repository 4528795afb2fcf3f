"""The words of a sentence that say what is in the photo. They let a voice be learned from sentences alone."""

import itertools
from functools import lru_cache

import torch
from torch import Tensor

from threem.text.subwords import Subwords
from threem.text.word_kinds import DETAILS, FUNCTION, RELATIONS, THINGS, UNSEEN
from threem.text.words import split_words

THING = 1.0
DETAIL = 0.3
NEITHER = -1.0
RIDGE = 1.0
REMEMBERED = 2**16  # words that no list has
DESCRIPTIVE = 4  # scene words in a sentence, from which it describes rather than remarks


class SceneWords:
    """Listed words have their list's score. A linear probe on the model's embeddings carries that to all others."""

    def __init__(self, vocabulary: Subwords, embeddings: Tensor) -> None:
        self._vocabulary = vocabulary
        self._embeddings = embeddings
        lists = ((THINGS, THING), (DETAILS, DETAIL), (UNSEEN | FUNCTION, NEITHER))
        self._scores = {word: score for words, score in lists for word in sorted(words)}
        vectors = torch.stack([self._vector(word) for word in self._scores])
        square = vectors.T @ vectors + RIDGE * torch.eye(vectors.shape[1], dtype=vectors.dtype)
        self._probe = torch.linalg.solve(square, vectors.T @ vectors.new_tensor(list(self._scores.values())))
        self._probed = lru_cache(REMEMBERED)(lambda word: float(self._vector(word) @ self._probe))

    def score(self, word: str) -> float:
        return self._scores[word] if word in self._scores else self._probed(word)

    def of(self, sentence: str, most: int) -> list[str]:
        """At most so many, in the sentence's order, with the words that relate one to the next.

        A remark has room for few, and takes things before details. A description takes the start of the sentence.
        """
        words = [word for word in split_words(sentence.lower()) if word[0].isalpha() and len(word) > 1]
        scores = {
            at: score for at, word in enumerate(words) if word not in words[:at] and (score := self.score(word)) > 0
        }
        kept = sorted(sorted(scores, key=lambda at: most < DESCRIPTIVE and scores[at] <= DETAIL)[:most])
        while len(scores) > len(kept) > 1 and scores[kept[-1]] <= DETAIL:  # cut off from the thing that it led to
            kept.pop()
        linked = set(kept)
        for before, after in itertools.pairwise(kept):
            if not any(at in scores for at in range(before + 1, after)):
                linked |= {at for at in range(before + 1, after) if words[at] in RELATIONS}
        return [words[at] for at in sorted(linked)]

    def count(self, sentence: str) -> int:
        return sum(word not in RELATIONS for word in self.of(sentence, len(sentence)))

    def _vector(self, word: str) -> Tensor:
        mean = self._embeddings[self._vocabulary.encode(word)].cpu().double().mean(0)
        return torch.cat([mean / mean.norm(), mean.new_ones(1)])
