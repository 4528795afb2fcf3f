"""A request, in the words that a chat model is given."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from threem.config import DecodingConfig
from threem.request import EXAMPLES_VOICE, Request
from threem.text.styles import fold_style

# A server would read these in a user's text as the model's own: <|im_end|>, <image>, [INST].
_SPECIAL_TOKEN = re.compile(r"(<(?=[^\s<>]+>)|\[(?=/?[A-Z_]{3,}\]))")


class ChatStyle(NamedTuple):
    instruction: str
    examples: list[str]


@cache
def chat_styles() -> dict[str, ChatStyle]:
    table = tomllib.loads((Path(__file__).parent / "styles.toml").read_text(encoding="utf-8"))
    return {name: ChatStyle(**entry) for name, entry in table.items()}


def examples_for(request: Request[Any]) -> list[str]:
    """The user's, or else the style's own. Those are English, and would pull a caption into that language."""
    style = chat_styles().get(fold_style(request.voice))
    return list(request.examples) or (style.examples if style and not request.language else [])


def prompt_for(request: Request[Any], options: DecodingConfig, complaint: str = "", examples: bool = True) -> str:
    """`complaint` says what was wrong with the last reply."""
    lines = []
    if examples and (own := examples_for(request)):
        lines.append("These were written for other photos. Follow their manner, and do not reuse their subjects:")
        lines += [f"- {example}" for example in own]
    lines.append(_instruction(request))
    if request.note:
        lines.append(f"Work in these facts, and spell any names exactly: {request.note}")
    if request.language:
        lines.append(f"Write in {request.language}.")
    if options.max_words:
        lines.append(f"Use at most {options.max_words} words.")
    if request.frame.room:
        lines.append(f"Use at most {request.frame.room} characters.")
    if options.ban:
        lines.append(f"Never use these words: {', '.join(options.ban)}.")
    if complaint:
        lines.append(complaint)
    lines.append("Reply with that text alone.")
    return _SPECIAL_TOKEN.sub(r"\1 ", "\n".join(lines))


def _instruction(request: Request[Any]) -> str:
    if style := chat_styles().get(fold_style(request.voice)):
        return style.instruction
    if request.examples and request.voice == EXAMPLES_VOICE:
        return "Write one caption for this photo in that same voice. Keep any name or hashtag that they share."
    return f"Write one short caption about what this photo shows, in this voice: {request.voice}."
