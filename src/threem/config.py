"""Every setting, as frozen and validated records, and the presets. The defaults are the preset `small`."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from threem.errors import ConfigError, suggest
from threem.files import StrPath

DESCRIBER = "describer"  # as a backbone: the describer's own image tokens
ARCHITECTURES = ("3m",)

Size = Annotated[int, Field(ge=1, le=8192)]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
WordLimit = Annotated[int, Field(ge=1, le=500)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Words = Annotated[tuple[str, ...], BeforeValidator(lambda words: (words,) if isinstance(words, str) else words)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                known = cls.model_fields if len(first["loc"]) == 1 else setting_names()
                raise ConfigError(f"Unknown setting {key!r}. {suggest(key, known)}") from None
            reason = first["msg"].removeprefix("Value error, ")
            found = "" if isinstance(first["input"], dict) else f" (it is {first['input']!r:.60})"
            raise ConfigError(f"{key}: {reason}{found}.") from None

    def but(self, **changes: Any) -> Self:
        """A checked copy. A change that is None leaves its setting as it is."""
        return self.checked(self.model_dump() | {key: value for key, value in changes.items() if value is not None})


class FeatureConfig(Record):
    """How a photo becomes features. A saved model holds the empty fields filled in, so they cannot drift."""

    backbone: str | None = "resnet50.a1_in1k"  # None: features made elsewhere by a network that is not named
    backbone_revision: str | None = None
    image_size: Annotated[int, Field(ge=32, le=1024)] | None = None
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] | None = None
    grid: Annotated[int, Field(ge=1, le=32)] = 7
    describer: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    describer_revision: str | None = None


class TextConfig(Record):
    min_count: Count = 4
    coverage: Share = 0.97  # on a small corpus, min_count falls until this share of the running words is known
    max_words: WordLimit | None = None  # None: long enough for 99.5% of the training captions, and at least 24


class ModelConfig(Record):
    word_size: Size = 256
    style_size: Size = 64
    feature_size: Size = 256
    hidden_size: Size = 384
    attention_size: Size = 128
    dropout: Share = 0.4
    standardise: bool = True
    cell_fusion: Literal["mean", "sum"] = "mean"
    use_style: bool = True
    use_text: bool = True
    use_visual: bool = True

    @model_validator(mode="after")
    def _sees_something(self) -> Self:
        if not (self.use_text or self.use_visual):
            raise ValueError("use_text and use_visual cannot both be off")
        return self


class TrainingConfig(Record):
    seed: Seed = 0
    epochs: Count = 10
    batch_size: Count = 128  # captions
    min_steps: Count = 16  # a small data set gets smaller batches, so that an epoch has about this many
    captions_per_style: Count | None = 2  # of each photo in one epoch, taken in turn; None: all
    learning_rate: Annotated[float, Field(gt=0)] = 2e-3
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    schedule: Literal["one-cycle", "step"] = "one-cycle"  # step: x0.8 every 5 epochs
    clip_norm: Annotated[float, Field(gt=0)] | None = 1.0
    clip_value: Annotated[float, Field(gt=0)] | None = None
    label_smoothing: Share = 0.1
    scheduled_sampling: Share = 0.0  # added every 5 epochs, up to 0.25
    style_dropout: Share = 0.1  # trains the neutral style, where the data has no `factual`
    validation_photos: Count = 1000
    validation_beam: Count = 1


class DecodingConfig(Record):
    beam: Annotated[int, Field(ge=1, le=100)] = 5
    n: Annotated[int, Field(ge=1, le=100)] = 1
    sample: bool = False
    seed: Seed | None = None
    temperature: Annotated[float, Field(ge=0.01)] = 0.7
    strength: Annotated[float, Field(ge=0, le=20)] = 1.0
    max_words: WordLimit | None = None  # None: the length that the model was trained on
    ban: Words = ()
    block_trigrams: bool = True


class Config(Record):
    arch: str = "3m"
    features: FeatureConfig = FeatureConfig()
    text: TextConfig = TextConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    decoding: DecodingConfig = DecodingConfig()

    def flat(self) -> dict[str, Any]:
        return _flatten(self.model_dump(mode="json"))


PRESETS: dict[str, dict[str, Any]] = {
    "small": {},
    "paper": {
        "features": {"backbone": "resnext101_32x32d.fb_wsl_ig1b_ft_in1k"},
        "text": {"min_count": 6, "coverage": 0, "max_words": 16},
        "model": {
            "word_size": 1024,
            "style_size": 1024,
            "feature_size": 1024,
            "hidden_size": 2048,
            "attention_size": 512,
            "dropout": 0.5,
            "standardise": False,
        },
        "training": {
            "epochs": 30,
            "min_steps": 1,
            "captions_per_style": None,
            "learning_rate": 5e-4,
            "weight_decay": 0,
            "schedule": "step",
            "clip_norm": None,
            "clip_value": 0.1,
            "label_smoothing": 0,
            "scheduled_sampling": 0.05,
        },
    },
}


def setting_names() -> list[str]:
    return list(Config().flat())


def make_config(
    arch: str | None = None,
    preset: str = "small",
    file: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    features_elsewhere: bool = False,
) -> Config:
    """The preset, then the file, then `settings`. A key is `section.name`, or `name` alone where that is unique.

    Features made elsewhere did not come from the preset's backbone, so then only the user can name one.
    """
    if preset not in PRESETS:
        raise ConfigError(f"Unknown preset {preset!r}. {suggest(preset, PRESETS)}")
    values: dict[str, Any] = {}
    layers = [PRESETS[preset], {"backbone": None} if features_elsewhere else {}, _read(Path(file)) if file else {}]
    for layer in (*layers, settings or {}, {"arch": arch} if arch else {}):
        for key, value in _flatten(layer).items():
            section, _, name = _full_name(key).rpartition(".")
            cleared = isinstance(value, str) and value.lower() in ("none", "null")
            (values.setdefault(section, {}) if section else values)[name] = None if cleared else value
    config = Config.checked(values)
    if config.arch not in ARCHITECTURES:
        raise ConfigError(f"Unknown architecture {config.arch!r}. {suggest(config.arch, ARCHITECTURES)}")
    return config


def _full_name(key: str) -> str:
    names, wanted = setting_names(), key.strip().replace("-", "_")
    matches = [name for name in names if wanted in (name, name.rpartition(".")[2])]
    if len(matches) > 1:
        raise ConfigError(f"The setting {key!r} could be {' or '.join(matches)}; write it in full.")
    if not matches:
        offers = names if "." in key else {name.rpartition(".")[2] for name in names}
        raise ConfigError(f"Unknown setting {key!r}. {suggest(key, sorted(offers))}")
    return matches[0]


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        values: dict[str, Any] = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot read the settings in {path} as TOML or JSON: {error}") from error
    return values
