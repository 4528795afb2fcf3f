"""The whole-word vocabulary, and how each style writes its sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from threem.text.words import join_words, split_words

# These ids hold whatever the corpus is, so no real word is ever taken for the unknown one.
PAD, START, END, UNKNOWN = range(4)
SPECIALS = ("<pad>", "<start>", "<end>", "<unk>")


@dataclass(frozen=True)
class Habit:
    """What a style does at the edges of a sentence. The decoder spends no step on either."""

    capital: bool
    full_stop: bool

    @classmethod
    def of(cls, captions: Sequence[str]) -> Self:
        """A style that ends on a full stop writes sentences, even where its data set was lower-cased."""
        closed = [text for text in captions if text[-1:].isalnum() or text.endswith(".")]
        lowercased = sum(text.endswith(" .") for text in captions)
        capitals = sum(text[:1].isupper() for text in captions)
        return cls(
            capital=2 * max(capitals, lowercased) >= len(captions),
            full_stop=2 * sum(text.endswith(".") for text in closed) > len(closed),
        )


def caption_words(caption: str) -> list[str]:
    words = split_words(caption)
    return words[:-1] if words[-1:] == ["."] else words


class Vocabulary:
    """`words` holds each word in its commonest spelling ("I", "Paris"). Looking one up ignores letter case."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = tuple(words)
        self._spellings = SPECIALS + self.words
        self._ids = {word.lower(): index for index, word in enumerate(self.words, len(SPECIALS))}

    @classmethod
    def build(cls, captions: Iterable[str], min_count: int, coverage: float = 0.0) -> Self:
        counts: Counter[str] = Counter()
        spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for caption in captions:
            opens = True
            for word in caption_words(caption):
                counts[word.lower()] += 1
                # The capital that opens a sentence says nothing about the word.
                if not opens or word[1:] != word[1:].lower():
                    spellings[word.lower()][word] += 1
                opens = word[-1] in ".!?"
        needed = coverage * counts.total()
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        for word in ranked:
            if needed <= 0:
                break
            needed -= counts[word]
            min_count = min(min_count, counts[word])
        kept = (word for word in ranked if counts[word] >= min_count)
        return cls(spellings[word].most_common(1)[0][0] if word in spellings else word for word in kept)

    def __len__(self) -> int:
        return len(self._spellings)

    def encode(self, caption: str) -> list[int]:
        return [self._ids.get(word.lower(), UNKNOWN) for word in caption_words(caption)]

    def clip(self, tokens: list[int], words: int) -> list[int]:
        return tokens[:words]

    def count(self, tokens: list[int]) -> int:
        return len(tokens)

    def ids_of(self, words: Iterable[str]) -> list[int]:
        return sorted(self._ids[word.lower()] for word in words if word.lower() in self._ids)

    def decode(self, ids: Iterable[int], habit: Habit) -> str:
        words = []
        opens = habit.capital
        for index in ids:
            word = self._spellings[index]
            words.append(word.capitalize() if opens and word.islower() and word[0].isalpha() else word)
            opens = habit.capital and word[-1] in ".!?" and not word.endswith("..")
        text = join_words(words)
        open_ended = (text[-1:].isalnum() and words[-1][0] != "#") or text.endswith((")", "%"))
        return text + "." if habit.full_stop and open_ended else text
