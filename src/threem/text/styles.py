"""Style names: how they are compared, and how one that a user typed is found."""

import unicodedata
from collections.abc import Iterable, Sequence

from threem.errors import StyleError, suggest

FACTUAL = "factual"


def fold_style(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def short_style(name: str) -> str:
    """`Stoic (Unemotional, Matter-of-fact)` is also `stoic`."""
    return fold_style(name.partition("(")[0])


def matching_styles(name: str, styles: Sequence[str]) -> list[str]:
    wanted = fold_style(name)
    return [style for style in styles if fold_style(style) == wanted] or [
        style for style in styles if short_style(style) == wanted
    ]


def counterparts(names: Iterable[str], styles: Sequence[str]) -> dict[str, str]:
    """Each name that means exactly one of `styles`, with that style."""
    return {name: found[0] for name in names if len(found := matching_styles(name, styles)) == 1}


def find_style(name: str, styles: Sequence[str]) -> str:
    if not isinstance(name, str):
        raise StyleError(f"A style is one name, not {name!r}.")
    matches = matching_styles(name, styles)
    if len(matches) > 1:
        raise StyleError(f"The style {name!r} could be {' or '.join(matches)}; write it in full.")
    if not matches:
        raise StyleError(f"Unknown style {name!r}. {suggest(name, [s.partition(' (')[0] for s in styles])}")
    return matches[0]
