"""The presets, each architecture's own settings, and how a user's settings are laid over them."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threem.config import BASE_SETTING, DESCRIBER, VLM, Config, flatten, setting_names
from threem.errors import ConfigError, suggest
from threem.files import StrPath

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

# These make an architecture what it is, and a user cannot change them.
_POOLED = {"use_text": False, "use_visual": True, "use_style": True, "self_critical_epochs": 0}
FIXED: dict[str, dict[str, Any]] = {
    "3m": {},
    "updown": {"use_text": False},
    "stylenet": _POOLED,
    "sf-lstm": _POOLED,
    "mscap": _POOLED,
    "memcap": {"use_text": True, "use_visual": False, "use_style": True},
    VLM: {"use_text": False, "use_style": True, "backbone": DESCRIBER},
}
_ADAPTING = {"schedule": "one-cycle", "weight_decay": 0.01, "label_smoothing": 0, "scheduled_sampling": 0}
# These a user may change. Each baseline has about UpDown's size, and takes about as long to train.
_SMALLER = {"batch_size": 64, "dropout": 0.3}  # at 3M's values, they learn too slowly for that
_PLAIN = _SMALLER | {"hidden_size": 512, "epochs": 15}  # one LSTM, where UpDown has two
DEFAULTS: dict[str, dict[str, Any]] = {
    "stylenet": _PLAIN | {"learning_rate": 1e-3, "style_epochs": 3, "style_rate": 3e-3},
    "sf-lstm": _PLAIN | {"style_epochs": 4, "style_rate": 4e-3},
    "mscap": _SMALLER | {"epochs": 9, "style_epochs": 1, "style_rate": 1e-4},
    "memcap": _SMALLER | {"style_epochs": 3, "style_rate": 2e-3, "self_critical_epochs": 1, "style_weight": 2},
    VLM: _ADAPTING | {"epochs": 2, "learning_rate": 1e-3, "validation_photos": 400},
}
TWO_STAGES = [arch for arch, own in DEFAULTS.items() if "style_epochs" in own]
TEACHING = _ADAPTING | {"rank": 8, "batch_size": 8, "min_steps": 1, "learning_rate": 1e-3}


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
    if name not in FIXED:
        raise ConfigError(f"Unknown architecture {name!r}. {suggest(name, FIXED)}")
    if name == VLM and (features_elsewhere or preset != "small"):
        raise ConfigError("A vlm reads photos through its own base, so it takes neither --features nor a preset.")
    layers = [PRESETS[preset], DEFAULTS.get(name, {}), FIXED[name], {"backbone": None} if features_elsewhere else {}]
    if like and like.arch == name:
        layers.append(like.model_dump(include={"model", "features"}))
    config = with_settings(Config(), *layers, own)
    for key, value in _named(FIXED[name] | ({} if name == VLM else {"from_words": False})).items():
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
    names, wanted = setting_names(), key.strip().replace("-", "_")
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
