"""One file for each architecture, and one line for it in this table."""

from collections.abc import Callable

from threem.config import Config, ModelConfig
from threem.models.base import CaptionModel, Sizes
from threem.models.three_m import ThreeM

MODELS: dict[str, Callable[[ModelConfig, Sizes], CaptionModel]] = {"3m": ThreeM}


def build_model(config: Config, sizes: Sizes) -> CaptionModel:
    return MODELS[config.arch](config.model, sizes)
