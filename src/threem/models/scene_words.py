"""The words of a sentence that say what is in the photo. They let a voice be learned from sentences alone."""

import torch
from torch import Tensor

from threem.text.subwords import Subwords
from threem.text.word_kinds import DETAILS, FUNCTION, THINGS, UNSEEN
from threem.text.words import split_words

THING, DETAIL, NEITHER = 1.0, 0.3, -1.0
RIDGE = 1.0


class SceneWords:
    """Listed words have their list's score. A linear probe on the model's embeddings carries that to all others."""

    def __init__(self, vocabulary: Subwords, embeddings: Tensor) -> None:
        self._vocabulary, self._embeddings = vocabulary, embeddings
        lists = ((THINGS, THING), (DETAILS, DETAIL), (UNSEEN | FUNCTION, NEITHER))
        self._listed = {word: score for words, score in lists for word in sorted(words)}
        vectors = torch.stack([self._vector(word) for word in self._listed])
        square = vectors.T @ vectors + RIDGE * torch.eye(vectors.shape[1], dtype=vectors.dtype)
        self._probe = torch.linalg.solve(square, vectors.T @ vectors.new_tensor(list(self._listed.values())))

    def score(self, word: str) -> float:
        return self._listed[word] if word in self._listed else float(self._vector(word) @ self._probe)

    def of(self, sentence: str, most: int | None = None) -> list[str]:
        """In the sentence's order. Of too many, things stay before details, and earlier words before later ones."""
        words = dict.fromkeys(word for word in split_words(sentence.lower()) if word[0].isalpha() and len(word) > 1)
        scores = {word: score for word in words if (score := self.score(word)) > 0}
        kept = sorted(scores, key=lambda word: scores[word] <= DETAIL)[:most]
        return [word for word in scores if word in kept]

    def _vector(self, word: str) -> Tensor:
        mean = self._embeddings[self._vocabulary.encode(word)].cpu().double().mean(0)
        return torch.cat([mean / mean.norm(), mean.new_ones(1)])
