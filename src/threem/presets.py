"""The presets, and how a user's settings are laid over them."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threem.config import BASE_SETTING, Config, flatten, setting_names
from threem.errors import ConfigError, suggest
from threem.files import StrPath
from threem.models.architectures import ARCHITECTURES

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
# `paper` is released, and stays as it is. This has every setting of the authors' code that threem can express.
PRESETS["authors"] = flatten(PRESETS["paper"]) | {
    "model.feature_size": 2048,
    "model.cell_fusion": "sum",
    "training.frequency_bias": False,
    "training.style_dropout": 0,
    "training.validation_photos": 1_000_000,  # all
    "decoding.block_trigrams": False,
}


def make_config(
    arch: str | None = None,
    preset: str = "small",
    file: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    features_elsewhere: bool = False,
    like: Config | None = None,
) -> Config:
    """The preset and the architecture's settings, then the file, then `settings`.

    Features made elsewhere did not come from the preset's backbone, so then only the user can name one.
    `like` is a model to start from. Its architecture, shape and features come before the file.
    """
    if preset not in PRESETS:
        raise ConfigError(f"Unknown preset {preset!r}. {suggest(preset, PRESETS)}")
    own = _named(_read(Path(file)) if file else {}) | _named(settings or {}) | ({"arch": arch} if arch else {})
    name = own["arch"] = str(own.get("arch", (like or Config()).arch)).lower()
    trainable = {key: one for key, one in ARCHITECTURES.items() if one.trainable}
    if name not in trainable:
        raise ConfigError(f"Unknown architecture {name!r}. {suggest(name, trainable)}")
    architecture = trainable[name]
    if (features_elsewhere and not architecture.takes_features) or (
        preset != "small" and not architecture.takes_presets
    ):
        raise ConfigError(f"A {name} reads photos through its own base, so it takes neither --features nor a preset.")
    layers = [PRESETS[preset], architecture.defaults, architecture.fixed]
    if features_elsewhere:
        layers.append({"backbone": None})
    if like and like.arch == name:
        layers.append(like.model_dump(include={"model", "features"}))
    config = with_settings(Config(), *layers, own)
    required = dict(architecture.fixed)
    if not architecture.learns_from_text:
        required["from_words"] = False
    for key, value in _named(required).items():
        if config.flat()[key] != value:
            raise ConfigError(f"The architecture {name} needs {key}={value}.")
    return config


def with_settings(config: Config, *layers: Mapping[str, Any]) -> Config:
    """A key is `section.name`, or `name` alone where that is unique. Later layers win."""
    values = config.model_dump()
    for layer in layers:
        for key, value in _named(layer).items():
            section, _, name = key.rpartition(".")
            cleared = isinstance(value, str) and value.lower() in ("none", "null")
            (values[section] if section else values)[name] = None if cleared else value
    return Config.checked(values)


def _named(settings: Mapping[str, Any]) -> dict[str, Any]:
    named = {_full_name(key): value for key, value in flatten(settings).items()}
    if isinstance(base := named.get(BASE_SETTING), str | Path) and Path(base, "config.json").is_file():
        named[BASE_SETTING] = os.path.abspath(base)  # a saved model must find it from any working folder
    return named


def _full_name(key: str) -> str:
    names = setting_names()
    wanted = key.strip().replace("-", "_")
    matches = [name for name in names if wanted in (name, name.rpartition(".")[2])]
    if len(matches) > 1:
        raise ConfigError(f"The setting {key!r} could be {' or '.join(matches)}; write it in full.")
    if not matches:
        offers = names if "." in key else {name.rpartition(".")[2] for name in names}
        raise ConfigError(f"Unknown setting {key!r}. {suggest(key, sorted(offers))} docs/training.md lists them all.")
    return matches[0]


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        values: dict[str, Any] = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot read the settings in {path} as TOML or JSON: {error}") from error
    return values
