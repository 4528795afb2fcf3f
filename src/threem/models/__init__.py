"""One file for each architecture, and one line for it in this table. `presets` holds its settings."""

from collections.abc import Callable

from threem.models.base import Blueprint, Network
from threem.models.memcap import MemCap
from threem.models.mscap import MsCap
from threem.models.prompted.network import PromptedModel
from threem.models.sf_lstm import StyleFactualLstm
from threem.models.stylenet import StyleNet
from threem.models.three_m import ThreeM
from threem.models.vlm import VisionLanguage

MODELS: dict[str, Callable[[Blueprint], Network]] = {
    "3m": ThreeM,
    "updown": ThreeM,  # its visual branch alone
    "stylenet": StyleNet,
    "sf-lstm": StyleFactualLstm,
    "mscap": MsCap,
    "memcap": MemCap,
    "vlm": VisionLanguage,
    "prompted": PromptedModel,
}
