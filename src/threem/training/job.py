"""What `train` and `teach` share: from rows and their features to a saved model."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from threem.data import Dataset, Row
from threem.decoding.rules import TOKENS_A_WORD
from threem.evaluation.split import caption_rows
from threem.features.photo_features import Features
from threem.metrics.overlap import cider_d
from threem.metrics.ptb import tokenise
from threem.models.base import CaptionModel
from threem.runtime import Runtime
from threem.store.manifest import Manifest, Provenance
from threem.store.saved import Model
from threem.text.sentences import proper_sentences
from threem.text.subwords import Subwords
from threem.text.vocabulary import Vocabulary
from threem.training.batches import TrainingData
from threem.training.checkpoint import Checkpoint
from threem.training.distributed import DistributedContext
from threem.training.loop import fit
from threem.writers.local import writer_for
from threem.writers.local.base import LocalWriter

log = logging.getLogger(__name__)

# On fewer validation photos, CIDEr-D is so noisy that a half-trained epoch can win by luck.
STEADY_VALIDATION = 100


@dataclass(frozen=True)
class Job:
    manifest: Manifest
    vocabulary: Vocabulary | Subwords
    learn: list[Row]
    held: list[Row]
    features: Features
    identity: dict[str, Any]  # all that a resumed run must share with the one that it goes on from
    inherited: Mapping[str, Tensor] = field(default_factory=dict)  # weights to start from

    def run(self, checkpoint: Checkpoint, overwrite: bool, runtime: Runtime, context: DistributedContext) -> Manifest:
        with checkpoint.locked() if context.is_main else nullcontext(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.manifest.config.training.seed)
            model = Model.untrained(self.manifest, self.vocabulary)
            network = model.network
            feed = TrainingData(self.learn, self.features, model, runtime.device)
            assert isinstance(network, CaptionModel)
            fresh = network.load_state_dict(self.inherited, strict=False).missing_keys
            network.prepare(runtime, training=True)
            if fresh:
                network.calibrate(feed.sample())
            if fresh and feed.config.frequency_bias:
                network.init_output_bias(feed.corpus())
            if context.is_main:
                checkpoint.claim(self.identity, overwrite)
                self._announce(model)
            context.wait()
            writer = writer_for(model, runtime)
            steady = len({row.image for row in self.held}) >= STEADY_VALIDATION
            return fit(
                model, feed, checkpoint, lambda: validate(writer, self.features, self.held), steady, runtime, context
            )

    def _announce(self, model: Model) -> None:
        size = sum(each.numel() for each in model.network.parameters()) / 1e6
        held = {row.image for row in self.held}
        styles = len({row.style for row in self.learn})
        log.info(
            "Training %s (%.1fM parameters) on %d captions in %s%s.",
            *(self.manifest.config.arch, size, len(self.learn), f"{styles} styles" if styles > 1 else "one style"),
            f"; validating on {len(held)} photos" if held else "",
        )


def validate(writer: LocalWriter, features: Features, rows: list[Row]) -> float | None:
    """CIDEr-D, as the mean over the styles that have two photos or more."""
    options = writer.decoding(beam=writer.manifest.config.training.validation_beam, n=1, sample=False, strength=1)
    references: defaultdict[str, defaultdict[str | None, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        references[row.style][row.image].append(tokenise(row.caption))
    written = {(one.style, one.image): tokenise(one.text) for one in caption_rows(writer, features, rows, options)}
    scores = [
        100 * cider_d([written[style, image] for image in photos], list(photos.values())).mean()
        for style, photos in references.items()
        if len(photos) > 1
    ]
    return fmean(scores) if scores else None


def provenance(dataset: Dataset, rows: list[Row], *, with_photos: bool) -> Provenance:
    return Provenance(
        data=dataset.path.resolve().name,
        format=dataset.format,
        photos=len({row.image for row in rows}) if with_photos else 0,
        captions=len(rows),
        fingerprint=dataset.fingerprint(),
    )


def word_limit(captions: Sequence[str], vocabulary: Vocabulary | Subwords) -> int:
    """Enough for 99.5% of the captions, and at least 24."""
    encoded = map(vocabulary.encode, captions)  # in some scripts, the search's cap on tokens would come first
    lengths = [max(vocabulary.count(tokens), math.ceil(len(tokens) / TOKENS_A_WORD)) for tokens in encoded]
    return min(max(24, int(np.quantile(lengths, 0.995, method="higher"))), 500)


def by_style(rows: Sequence[Row]) -> dict[str, list[str]]:
    captions = defaultdict(list)
    for row in rows:
        captions[row.style].append(row.caption)
    return dict(captions)


def as_written(rows: Sequence[Row]) -> list[Row]:
    """For a model that copies its examples' spelling: tokenised text becomes proper sentences."""
    captions = {style: iter(proper_sentences(texts)) for style, texts in by_style(rows).items()}
    return [row._replace(caption=next(captions[row.style])) for row in rows]
