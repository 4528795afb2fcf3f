"""`model.json`, and where a model's folder is. Reading either needs no PyTorch."""

import json
import logging
import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from threem.config import Adapter, Config, DecodingConfig, Record, Strength, WordLimit
from threem.errors import ConfigError, DownloadError, ModelError, SetupError, suggest
from threem.files import StrPath, write_file
from threem.models.architectures import Architecture, architecture_of
from threem.store.voices import saved_voices
from threem.text.styles import FACTUAL, fold_style
from threem.text.vocabulary import Habit
from threem.version import __version__

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # it only adds keys to format 1, which is read as it is
MANIFEST, VOCABULARY, WEIGHTS = FILES = ("model.json", "vocabulary.json", "weights.safetensors")
BUNDLED = Path(__file__).parent.parent / "weights"
BASE = "base"  # the pretrained model with no adapter
MOST_DEFAULT_STYLES = 8
DEFAULT_MODEL = "everyday"
PLAIN_STYLES = (FACTUAL, "detailed", "title", "keywords")  # of `everyday`: these say what is there, in no voice
LIBRARY_VOICES = ("humorous", "romantic", "cheerful", "dramatic", "poetic", "sarcastic", "promotional")


class Style(Record):
    name: str
    captions: int  # in the training split
    habit: Habit
    strength: Strength | None = None  # a taught style has defaults of its own
    max_words: WordLimit | None = None
    damped: dict[str, float] = Field(default_factory=dict)  # stock words, and how far their log-probability is lowered
    signature: tuple[str, ...] = ()  # names that each caption of a taught style works in, once
    ending: str = ""  # hashtags that each ends on
    habits: tuple[str, ...] = ()  # other phrases that most of its examples share


class Epoch(Record):
    epoch: int
    stage: str = "words"
    loss: float
    cider: float | None  # on validation, the mean over styles; None where there are too few photos


class Provenance(Record):
    data: str
    format: str
    photos: int  # 0: the sentences alone
    captions: int
    fingerprint: str
    epoch: int = 0  # the one whose weights are saved
    history: tuple[Epoch, ...] = ()


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    threem_version: str = __version__
    config: Config
    styles: tuple[Style, ...] = Field(min_length=1)
    default_styles: tuple[str, ...] = ()  # empty: the commonest
    adapters: tuple[Adapter, ...] = ()
    pooled_width: int
    grid_width: int
    trained_on: Provenance | None = None  # None: a pretrained model, untouched
    built_on: tuple[Provenance, ...] = ()  # of the models that it started from, the oldest first
    terms: tuple[str, ...] = ()
    scores: dict[str, Any] | None = None  # as `threem evaluate --format json` gives them

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.config)

    @property
    def style_names(self) -> list[str]:
        return [style.name for style in self.styles]

    @property
    def has_library(self) -> bool:
        """Whether it is `everyday`, or was taught from it. The library is threem's, so no model holds a copy."""
        return self.architecture.takes_prompts and set(PLAIN_STYLES) <= set(self.adapters[0].styles)

    @property
    def chosen_styles(self) -> list[str]:
        """The styles whose lines are chosen from the library: all of its voices but those that a user taught."""
        taught = {fold_style(name) for adapter in self.adapters[1:] for name in adapter.styles}
        return [voice for voice in LIBRARY_VOICES if voice not in taught] if self.has_library else []

    @property
    def spoken_styles(self) -> list[str]:
        return list(dict.fromkeys([*self.style_names, *self.chosen_styles]))

    @property
    def neutral(self) -> int:
        """The neutral style's id: that of `factual`, or else one more id, trained on a share of all the captions."""
        names = [name.casefold() for name in self.style_names]
        return names.index(FACTUAL) if FACTUAL in names else len(names)

    @property
    def has_neutral(self) -> bool:
        """A vlm with one style, or with taught ones on top of it, has no other to be pushed away from."""
        return self.neutral < len(self.styles) or not self.adapters or self.adapters[0].neutral

    @property
    def styles_by_default(self) -> list[str]:
        """The styles that it speaks when none is asked for."""
        commonest = [
            style.name for style in sorted(self.styles, key=lambda style: -style.captions)[:MOST_DEFAULT_STYLES]
        ]
        return [name for name in self.style_names if name in (self.default_styles or commonest)] or commonest

    @property
    def strengths(self) -> dict[str, float]:
        """The default strength of each style that has a neutral one to be pushed away from."""
        neutral = self.neutral
        usual = self.config.decoding.strength
        return dict.fromkeys(self.chosen_styles, 1.0) | {
            style.name: next(value for value in (style.strength, usual, 1.0) if value is not None)
            for at, style in enumerate(self.styles if self.has_neutral else ())
            if at != neutral
        }

    @property
    def interruption(self) -> str | None:
        """What to tell a user, if its training stopped part-way."""
        training = self.config.training
        done = len(self.trained_on.history) if self.trained_on else 0
        planned = training.epochs + training.self_critical_epochs
        planned += training.style_epochs if self.architecture.has_style_stage else 0
        if 0 < done < planned:
            return f"Its training stopped after {done} of {planned} epochs. Run the same command again to finish it."
        return None

    def identity(self) -> dict[str, Any]:
        """As JSON. What format 2 added is left out where it is unused, so that a run that 0.1.0 began goes on."""
        content = self.model_dump(mode="json")
        if not self.config.decoding.candidates:
            del content["config"]["decoding"]["candidates"]
        if self.config.training.frequency_bias:
            del content["config"]["training"]["frequency_bias"]
        for style in content["styles"]:
            for key in ("signature", "ending", "habits"):
                if not style[key]:
                    del style[key]
        return content

    def style_defaults(self, options: DecodingConfig, voice: str) -> tuple[float, int]:
        """The strength and the word limit that a voice gets. Pushing the neutral one would only double its rows."""
        style = next((one for one in self.styles if one.name == voice), None)
        own_limit = style.max_words if style else None
        limit = options.max_words or own_limit or self.config.decoding.max_words or self.config.text.max_words or 24
        if not self.has_neutral or voice.casefold() == FACTUAL:
            return 1.0, limit
        strengths = (options.strength, style.strength if style else None, self.config.decoding.strength, 1.0)
        return next(value for value in strengths if value is not None), limit

    def word_limit(self, style: Style) -> int:
        return style.max_words or self.config.text.max_words or 24

    def after(self, source: Self) -> Self:
        """This manifest, with what it inherits from the model that it starts from."""
        earlier = (*source.built_on, *([source.trained_on] if source.trained_on else []))
        return self.but(built_on=earlier, terms=list(dict.fromkeys([*source.terms, *self.terms])))


def bundled_models() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{MANIFEST}"))


def find_model(model: StrPath | None) -> Path:
    """A bundled name, then a folder, a voice taught in the page, or a Hugging Face repository[@REVISION]."""
    name = DEFAULT_MODEL if model is None else model
    if name in bundled_models():
        if Path(name, MANIFEST).exists():
            log.warning("%s is the bundled model. For your own folder of that name, write ./%s", name, name)
        return BUNDLED / name
    path = Path(name).expanduser()
    if path.exists():
        return path.parent if path.name in FILES and path.is_file() else path
    if isinstance(name, str) and name in (voices := saved_voices()):
        return voices[name]
    problem = f"There is no model {str(name)!r}: it is neither a folder nor a bundled name."
    if is_repository(name):
        from threem.pretrained.hub import fetch

        try:
            repository, _, revision = str(name).partition("@")
            return fetch(repository, list(FILES), revision or None, exactly=True)
        except (SetupError, DownloadError) as error:
            raise ModelError(f"{problem} {error}") from error
    raise ModelError(f"{problem} {suggest(str(name), [*bundled_models(), *saved_voices()])}")


def is_repository(name: StrPath | None) -> bool:
    """Whether it reads as USER/NAME or USER/NAME@REVISION, and not as a path."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?", name)):
        return False
    return not Path(name).parent.exists()


def model_name(folder: Path) -> str:
    """What to call a model: its repository if it lies in the hub's cache, and else its folder's name."""
    folder = folder.resolve()
    if folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("models--"):
        return folder.parent.parent.name.removeprefix("models--").replace("--", "/")
    return folder.name


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise ModelError(f"{path.parent} is not a saved model: it has no {path.name}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(f"{path} is damaged: {error}.") from error


def check_version(path: Path, content: Any, newest: int) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ModelError(f"{path} is damaged, or not threem's: it has no format_version.")
    if version > newest:
        raise ModelError(f"{path} is in format {version}, newer than this threem reads ({newest}). Upgrade threem.")


def read_manifest(folder: Path) -> Manifest:
    content = read_json(folder / MANIFEST)
    check_version(folder / MANIFEST, content, FORMAT_VERSION)
    try:
        return Manifest.checked(content)
    except ConfigError as error:
        if (writer := content.get("threem_version", __version__)) != __version__:  # a later one may have more settings
            raise ModelError(
                f"{folder / MANIFEST} is from threem {writer!s:.20}, and {__version__} cannot read it. If that is "
                f"newer, upgrade threem. {error}"
            ) from error
        raise ModelError(f"{folder / MANIFEST} is damaged. {error}") from error


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_file(folder / MANIFEST, json.dumps(manifest.model_dump(mode="json"), indent=1) + "\n")
