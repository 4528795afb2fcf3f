"""The text that a prompted model reads. Its weights depend on every character here.

    User: <photo> Describe the photo.
    Assistant: A tabby cat sleeps on a sofa.      the scene
    Use: Biscuit, 3rd birthday                    the note, if there is one
    (8 words) cheerful: Happy 3rd birthday ...    a length, if there is one; the voice; the caption

Each prompt ends in a colon, which the search feeds as its start token. So the token lists here stop just before it.
"""

import re

from threem.pretrained.smolvlm import END_OF_TURN, IMAGE_CLOSE, IMAGE_OPEN, SmolVLM
from threem.text.styles import fold_style

STYLES = (
    "factual",
    "detailed",
    "title",
    "keywords",
    "humorous",
    "romantic",
    "cheerful",
    "dramatic",
    "poetic",
    "sarcastic",
)
USER = "<|im_start|>User:"
ASSISTANT = f"{END_OF_TURN}\nAssistant"
DESCRIBE = "Describe the photo."


class Prompts:
    """Users' text goes through `Subwords.encode`, which gives no special token."""

    def __init__(self, base: SmolVLM) -> None:
        self._ours = base.ids
        self.encode = base.subwords.encode
        [self.colon] = base.ids(":")
        self.before_photo = base.ids(USER + IMAGE_OPEN)
        self.after_photo = base.ids(IMAGE_CLOSE + DESCRIBE + ASSISTANT)
        self.no_photo = base.ids(f"{USER} {DESCRIBE}{ASSISTANT}")  # for training on a scene alone

    def request(self, voice: str, note: str = "", words: int | None = None) -> list[int]:
        """What follows the scene."""
        tokens = self._ours("\nUse:") + self.encode(note) if note else []
        tokens += self._ours("\n")
        if words:
            tokens += self._ours(f"({words} words)")
        name = plain_voice(voice)
        return tokens + self.encode(name if name in STYLES else f"In the voice of {name}")

    def adapt(self, line: str) -> list[int]:
        """What follows the scene, to ask for another photo's caption, changed just enough to suit this one.

        Only training asks for this. `results/everyday` says why no writer does.
        """
        return self._ours("\nOld post:") + self.encode(line) + self._ours("\nFor this photo")

    def guess_scene(self, caption: str) -> list[int]:
        """The other way round: it asks for the scene of a caption that comes without its photo."""
        return (
            self._ours(f"{USER} Describe the photo with this caption:") + self.encode(caption) + self._ours(ASSISTANT)
        )


def plain_voice(voice: str) -> str:
    """`Stoic (Unemotional, Matter-of-fact)` and `Stoic` are both `stoic`."""
    return re.sub(r"^(\S+) \(.*\)$", r"\1", fold_style(voice))
