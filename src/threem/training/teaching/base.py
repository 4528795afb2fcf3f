"""What an architecture provides in order to be taught a style."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from threem.config import Config
from threem.data import Row
from threem.features.photo_features import Features
from threem.runtime import Runtime
from threem.store.manifest import Style
from threem.store.saved import Model
from threem.training.checkpoint import Checkpoint
from threem.training.distributed import DistributedContext
from threem.training.job import Job


class TextFeatures(Features, Protocol):
    """Stand-ins for the photos of sentences that have none."""

    rows: list[Row]  # the given ones, each with the name of its stand-in as its image


class Teacher(ABC):
    def __init__(self, source: Model) -> None:
        self.source = source

    @abstractmethod
    def defaults(self, examples: int, from_words: bool) -> dict[str, Any]:
        """The settings that suit so many examples."""

    @abstractmethod
    def text_features(self, rows: Sequence[Row], config: Config, runtime: Runtime) -> TextFeatures: ...

    @abstractmethod
    def train(
        self, job: Job, checkpoint: Checkpoint, overwrite: bool, runtime: Runtime, context: DistributedContext
    ) -> None:
        """Train the manifest's last adapter, and save the model."""

    def check_style(self, name: str, from_words: bool) -> None:  # noqa: B027
        """Refuse a style that cannot be taught in this way."""

    def finish_style(self, style: Style, captions: Sequence[str]) -> Style:
        """With whatever else the writer should know of it."""
        return style
