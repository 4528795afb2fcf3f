"""Whether a caption fits a length, and is a whole sentence at that length."""

from threem.text.words import DANGLING, plain_words

# A length limit tempts a search to stop on these too. Without one, "walking by." is a fine ending.
_LOOSE = """
about above across against along among around as behind below beneath beside between by during inside like over past
through toward towards under while without who whose which that this these those his her some two three be was were
has have very
"""
LOOSE_ENDS = DANGLING | frozenset(_LOOSE.split())


def fits(text: str, max_words: int | None, max_chars: int | None) -> bool:
    return (max_words is None or len(text.split()) <= max_words) and (max_chars is None or len(text) <= max_chars)


def ends_loosely(text: str) -> bool:
    words = plain_words(text)
    return not words or words[-1] in LOOSE_ENDS


def clipped(text: str, max_words: int | None, max_chars: int | None) -> str:
    """The most whole words that fit, or else the start of the first."""
    words = text.split()[:max_words]
    while len(words) > 1 and not fits(" ".join(words), None, max_chars):
        words.pop()
    return " ".join(words)[:max_chars]
