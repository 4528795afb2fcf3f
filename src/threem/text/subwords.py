"""A pretrained model's byte-level tokeniser, which can spell anything: capitals, emoji, hashtags, any script."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from threem.text.vocabulary import Habit
from threem.text.words import is_mark

# Byte-level tokenisers write each byte as a printable character: itself where it is one, and else one from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {0x100 + at: byte for at, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE)))}


def opens_word(spelling: bytes) -> bool:
    """A space or a mark does, and so does the first byte of an emoji or of a character that is a word by itself."""
    first = spelling[:1]
    return (
        first == b" " or b"\xe3" <= first <= b"\xe9" or first == b"\xf0" or is_mark(spelling.decode(errors="replace"))
    )


class Subwords:
    """The first three ids are special tokens of no use in a caption. They serve as PAD, START and END."""

    words = ()  # it comes with the pretrained model, so a saved model lists none

    def __init__(self, tokenizer: Any, size: int) -> None:
        self._tokenizer = tokenizer
        self._size = size

    def __len__(self) -> int:
        return self._size

    @cached_property
    def spellings(self) -> list[bytes]:
        """Each token's bytes. A special token has none."""
        spellings = [b""] * self._size
        special = self._tokenizer.get_added_tokens_decoder()
        for text, token in self._tokenizer.get_vocab(with_added_tokens=False).items():
            if token not in special:
                spellings[token] = text.translate(_BYTES).encode("latin-1")
        return spellings

    def encode(self, caption: str) -> list[int]:
        """It goes round the tokeniser's own front, which would read "<image>" in a caption as the special token."""
        parts = self._tokenizer.pre_tokenizer.pre_tokenize_str(f" {caption}" if caption else "")
        return [token.id for part, _ in parts for token in self._tokenizer.model.tokenize(part)]

    def clip(self, tokens: list[int], words: int) -> list[int]:
        """The tokens of the first `words` words. A closing mark is free."""
        starts = [at for at, token in enumerate(tokens) if opens_word(self.spellings[token])]
        return tokens if self.count(tokens) <= words else tokens[: starts[words]]

    def count(self, tokens: list[int]) -> int:
        closing = bool(tokens) and self.spellings[tokens[-1]][-1:] in b".!?"
        return sum(opens_word(self.spellings[token]) for token in tokens) - closing

    def decode(self, ids: Iterable[int], habit: Habit | None = None) -> str:
        """The model writes its own capitals and stops, so `habit` is not needed."""
        return " ".join(b"".join(self.spellings[token] for token in ids).decode(errors="ignore").split())
