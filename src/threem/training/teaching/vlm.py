"""Teaching a `vlm` a style, with the same loop that trains one."""

import math
from collections.abc import Sequence
from typing import Any

from threem.config import Config
from threem.data import Row
from threem.errors import StyleError
from threem.runtime import Runtime
from threem.training.checkpoint import Checkpoint
from threem.training.distributed import DistributedContext
from threem.training.from_words import WordFeatures
from threem.training.job import Job
from threem.training.teaching.base import Teacher

GUIDED_STRENGTH = 1.5


class VlmTeacher(Teacher):
    def defaults(self, examples: int, from_words: bool) -> dict[str, Any]:
        """Few examples need more epochs. A style needs guidance, unless it learned with photos and has a beam."""
        guided = from_words or self.source.manifest.config.decoding.beam == 1
        return {
            "epochs": max(1, min(14, round(70 / math.sqrt(examples)))),
            "decoding.strength": GUIDED_STRENGTH if guided else 1,
        }

    def check_style(self, name: str, from_words: bool) -> None:
        earlier = [adapter for adapter in self.source.manifest.adapters if name in adapter.styles]
        if any(bool(adapter.scene_words) != from_words for adapter in earlier):
            learned = "with photos" if from_words else "from sentences alone"
            advice = "Give the photos" if from_words else "Pass --text-only"
            raise StyleError(
                f"The model learned {name!r} {learned}, and can refine it only in the same way. {advice}, or choose a "
                "new name."
            )

    def text_features(self, rows: Sequence[Row], config: Config, runtime: Runtime) -> WordFeatures:
        return WordFeatures(rows, config)

    def train(
        self, job: Job, checkpoint: Checkpoint, overwrite: bool, runtime: Runtime, context: DistributedContext
    ) -> None:
        job.run(checkpoint, overwrite, runtime, context)
