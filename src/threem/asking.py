"""What a user asks of every photo, checked once against the model and then made into requests."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from threem.album import Album
from threem.data import DataOptions, read_data
from threem.data.notes import Notes
from threem.errors import ConfigError, first_few
from threem.extras import require_extra
from threem.files import StrPath
from threem.photos.loading import Photo, photo_name
from threem.request import EXAMPLES_VOICE, NOTE_CHARS, Frame, Request, checked_example, checked_language
from threem.text.styles import counterparts
from threem.writers.base import PhotoRequest
from threem.writers.capabilities import Capabilities

log = logging.getLogger(__name__)

MAX_EXAMPLES = 20  # in one prompt


@dataclass(frozen=True)
class RequestTemplate:
    voices: list[str]
    notes: Notes
    frame: Frame
    language: str
    examples: tuple[str, ...]
    facts: Callable[[str], list[str]] | None  # from a photo's own metadata
    album: Album = field(default_factory=Album)  # all of its requests share it

    @classmethod
    def checked(
        cls,
        model: Capabilities,
        styles: Iterable[str] | str | None = None,
        voices: Iterable[str] | str | None = None,
        *,
        note: str | None = None,
        notes: Mapping[Any, str] | None = None,
        note_from: Iterable[str] | str = (),
        max_chars: int | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
        language: str | None = None,
        examples: StrPath | Iterable[str] | None = None,
        encoding: str | None = None,
    ) -> Self:
        names = model.find_voices(styles, voices)
        all_notes = Notes(note, notes)
        if all_notes or note_from:
            model.require("notes")
        if language is not None:
            model.require("language")
        if examples is not None:
            model.require("examples")
            names = names if styles or voices else [EXAMPLES_VOICE]
        return cls(
            voices=names,
            notes=all_notes,
            frame=Frame(prefix or "", suffix or "", max_chars),
            language="" if language is None else checked_language(language),
            examples=() if examples is None else _examples(examples, names, encoding),
            facts=_facts(note_from) if note_from else None,
        )

    def requests_for(self, photo: Photo) -> list[PhotoRequest]:
        name = photo_name(photo)
        note = self.notes.of(name)
        for fact in self.facts(name) if self.facts and name else ():
            if fact not in note and fact.isprintable() and len(f"{note}, {fact}") <= NOTE_CHARS:
                note = f"{note}, {fact}" if note else fact
        return [
            Request(photo, voice, note, self.frame, self.language, self.examples, self.album) for voice in self.voices
        ]


def _facts(note_from: Iterable[str] | str) -> Callable[[str], list[str]]:
    listed = note_from if isinstance(note_from, str) else ",".join(note_from)
    kinds = [kind.strip().lower() for kind in listed.split(",")]
    if unknown := [kind for kind in kinds if kind not in ("place", "date")]:
        raise ConfigError(f"--note-from takes place, date or both, and not {unknown[0]!r}.")
    require_extra("library", "--note-from", "exiv2", "lxml")
    from threem.metadata.facts import PhotoFacts

    return PhotoFacts(kinds)


def _examples(given: StrPath | Iterable[str], voices: list[str], encoding: str | None) -> tuple[str, ...]:
    lines = _read_examples(Path(given), voices, encoding) if isinstance(given, str | os.PathLike) else given
    examples = [example for example in dict.fromkeys(map(checked_example, lines)) if example]
    if not examples:
        raise ConfigError("examples holds no captions.")
    if len(examples) <= MAX_EXAMPLES:
        return tuple(examples)
    log.info("The model is shown %d of the %d examples, evenly spread.", MAX_EXAMPLES, len(examples))
    return tuple(examples[index * len(examples) // MAX_EXAMPLES] for index in range(MAX_EXAMPLES))


def _read_examples(path: Path, voices: list[str], encoding: str | None) -> list[str]:
    data = read_data(path, DataOptions(encoding=encoding)).announced()
    styles = data.styles if len(data.styles) == 1 else list(counterparts(data.styles, voices))
    if len(styles) != 1:
        raise ConfigError(f"{path} holds several styles ({first_few(data.styles)}). Pick one with --style or --voice.")
    return [row.caption for row in data.rows if row.style == styles[0]]
