"""Caption photos in a chosen voice. Names load on first use, so that scoring never imports PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

from threem.errors import InputError, PhotoError, ThreemError
from threem.version import __version__

if TYPE_CHECKING:
    from threem.captioner import Captioner
    from threem.evaluation.records import Figures, Scores
    from threem.evaluation.scoring import score
    from threem.evaluation.split import evaluate
    from threem.experiments.reproduce import Reproduction, reproduce
    from threem.training.run import TrainingResult, train
    from threem.training.teaching.teach import TeachingResult, teach
    from threem.workflows.alt import AltResult, alt
    from threem.workflows.tag import TagResult, tag
    from threem.writers.base import Caption

_HOMES = {
    "AltResult": "workflows.alt",
    "Caption": "writers.base",
    "Captioner": "captioner",
    "Figures": "evaluation.records",
    "Reproduction": "experiments.reproduce",
    "Scores": "evaluation.records",
    "TagResult": "workflows.tag",
    "TeachingResult": "training.teaching.teach",
    "TrainingResult": "training.run",
    "alt": "workflows.alt",
    "evaluate": "evaluation.split",
    "reproduce": "experiments.reproduce",
    "score": "evaluation.scoring",
    "tag": "workflows.tag",
    "teach": "training.teaching.teach",
    "train": "training.run",
}

__all__ = [
    "AltResult",
    "Caption",
    "Captioner",
    "Figures",
    "InputError",
    "PhotoError",
    "Reproduction",
    "Scores",
    "TagResult",
    "TeachingResult",
    "ThreemError",
    "TrainingResult",
    "__version__",
    "alt",
    "evaluate",
    "reproduce",
    "score",
    "tag",
    "teach",
    "train",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'threem' has no attribute {name!r}")
    return getattr(import_module(f"threem.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
