"""Caption photos in a chosen voice. Names load on first use, so that scoring never imports PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

from threem.errors import InputError, ThreemError
from threem.version import __version__

if TYPE_CHECKING:
    from threem.captioner import Caption, Captioner
    from threem.evaluation.records import Scores
    from threem.evaluation.scoring import score
    from threem.evaluation.split import evaluate
    from threem.training.run import TrainingResult, train

_HOMES = {
    "Caption": "captioner",
    "Captioner": "captioner",
    "Scores": "evaluation.records",
    "TrainingResult": "training.run",
    "evaluate": "evaluation.split",
    "score": "evaluation.scoring",
    "train": "training.run",
}

__all__ = [
    "Caption",
    "Captioner",
    "InputError",
    "Scores",
    "ThreemError",
    "TrainingResult",
    "__version__",
    "evaluate",
    "score",
    "train",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'threem' has no attribute {name!r}")
    return getattr(import_module(f"threem.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
