"""What a model can be asked. It is known before the model loads, so a slip is answered at once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from threem.errors import ConfigError, StyleError
from threem.request import Request, checked_voice
from threem.store.manifest import Manifest
from threem.text.styles import find_style

Ability = Literal["voices", "notes", "candidates", "examples", "language", "attention", "beam"]

_EVERYDAY = "everyday can: use -m everyday."
_CHAT = "A transformers model can, such as -m HuggingFaceTB/SmolVLM2-2.2B-Instruct, and so can one on an --endpoint."
REFUSALS: dict[Ability, str] = {
    "voices": f"This model cannot speak in a voice that is described in words. {_EVERYDAY}",
    "notes": f"This model cannot work in a note. {_EVERYDAY}",
    "candidates": f"This model cannot choose among candidates. {_EVERYDAY}",
    "examples": f"This model cannot follow examples without training, which threem teach does. {_CHAT}",
    "language": f"This model cannot be asked for a language. {_CHAT}",
    "attention": "explain shows a 3M model's attention, and this model has none. Use -m flickrstyle-3m.",
    "beam": f"A model on a server cannot search with a beam. {_EVERYDAY}",
}


@dataclass(frozen=True)
class Capabilities:
    styles: list[str]
    default_styles: list[str]
    abilities: frozenset[Ability]
    strengths: Mapping[str, float] = field(default_factory=dict)  # the default of each style that takes a strength

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        abilities: set[Ability] = {"beam"}
        if manifest.architecture.takes_prompts:
            abilities |= {"voices", "notes", "candidates"}
        if manifest.architecture.shows_attention:
            abilities.add("attention")
        return cls(manifest.spoken_styles, manifest.styles_by_default, frozenset(abilities), manifest.strengths)

    def require(self, ability: Ability) -> None:
        if ability not in self.abilities:
            raise ConfigError(REFUSALS[ability])

    def check(self, request: Request[Any]) -> None:
        """Refuse a request of which any part would be ignored."""
        if request.voice not in self.styles:
            self.require("voices")
        if request.note:
            self.require("notes")
        if request.examples:
            self.require("examples")
        if request.language:
            self.require("language")

    def find_voices(
        self, styles: Iterable[str] | str | None = None, voices: Iterable[str] | str | None = None
    ) -> list[str]:
        """The model's own names for these styles, then the described voices. For none at all, its default styles."""
        described = [checked_voice(voice) for voice in _as_list(voices)]
        if described:
            self.require("voices")
        try:
            named = [find_style(style, self.styles) for style in _as_list(styles)]
        except StyleError as error:
            if "voices" not in self.abilities:
                raise
            raise StyleError(f"{error} Any other voice can be described with --voice.") from None
        return list(dict.fromkeys(named + described)) or self.default_styles


def _as_list(names: Iterable[str] | str | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
