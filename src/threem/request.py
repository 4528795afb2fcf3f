"""What can be asked of a model for one caption, and the limits on a user's text."""

import unicodedata
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from threem.album import Album
from threem.errors import ConfigError

NOTE_CHARS = 200
VOICE_CHARS = 100
LANGUAGE_CHARS = 40
EXAMPLE_CHARS = 1000
EXAMPLES_VOICE = "examples"  # what the output calls a voice that only examples describe

P = TypeVar("P")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Frame:
    """The text around a caption, and the length that all of it must fit in."""

    prefix: str = ""
    suffix: str = ""
    max_chars: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.prefix, str) and isinstance(self.suffix, str)):
            raise ConfigError("A prefix or a suffix is text.")
        if self.max_chars is not None and (type(self.max_chars) is not int or self.max_chars < 1):
            raise ConfigError(f"max_chars is a whole number, 1 or more (it is {self.max_chars!r}).")
        if self.room is not None and self.room < 1:
            raise ConfigError(f"The prefix and suffix leave no room for a caption in {self.max_chars} characters.")

    @property
    def room(self) -> int | None:
        """The characters that are left for the caption itself."""
        return None if self.max_chars is None else self.max_chars - len(self.prefix) - len(self.suffix)


@dataclass(frozen=True)
class Request(Generic[P]):
    """One caption that is wanted. `P` is the form that the photo comes in."""

    photo: P
    voice: str  # one of the model's styles, or a description
    note: str = ""
    frame: Frame = Frame()
    language: str = ""
    examples: tuple[str, ...] = ()  # captions whose voice to follow
    album: Album | None = field(default=None, compare=False)  # a writer that chooses lines reads it, and adds to it

    def about(self, photo: Other) -> "Request[Other]":
        return Request(photo, self.voice, self.note, self.frame, self.language, self.examples, self.album)


def checked_note(note: str, of: str = "") -> str:
    """`of` names its photo, for the message."""
    return _checked(note, f"The note for {of}" if of else "The note", NOTE_CHARS)


def checked_voice(voice: str) -> str:
    if not (text := _checked(voice, "The voice", VOICE_CHARS)):
        raise ConfigError('The voice is empty. Describe it in a few words, such as "a film noir detective".')
    return text


def checked_language(language: str) -> str:
    if not (text := _checked(language, "The language", LANGUAGE_CHARS)):
        raise ConfigError("The language is empty. Name one, such as French.")
    return text


def checked_example(example: str) -> str:
    return _checked(example, "An example", EXAMPLE_CHARS)


def _checked(text: str, what: str, limit: int) -> str:
    """One line in one Unicode form, with no control characters."""
    if not isinstance(text, str):
        raise ConfigError(f"{what} must be text, not {type(text).__name__}.")
    line = unicodedata.normalize("NFC", " ".join(text.split()))
    if len(line) > limit:
        raise ConfigError(f"{what} has {len(line):,} characters, and the limit is {limit}.")
    if odd := [character for character in line if unicodedata.category(character) in ("Cc", "Cs")]:
        raise ConfigError(f"{what} holds {odd[0]!r}, which is not text.")
    return line
