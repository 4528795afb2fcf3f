"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

import torch

from threem import progress
from threem.errors import ModelError, TrainingError
from threem.models.base import CaptionModel
from threem.runtime import Runtime
from threem.store.manifest import Epoch, Manifest, write_manifest
from threem.store.saved import Model
from threem.training.batches import TrainingData
from threem.training.checkpoint import Checkpoint, TrainingState
from threem.training.distributed import DistributedContext
from threem.training.trainer import StageTrainer

log = logging.getLogger(__name__)

SAVE_EVERY = 120  # seconds, besides the end of each epoch

Validate = Callable[[], float | None]


def fit(
    model: Model,
    feed: TrainingData,
    checkpoint: Checkpoint,
    validate: Validate,
    steady: bool,
    runtime: Runtime,
    context: DistributedContext,
) -> Manifest:
    """Train, and keep the last stage's best epoch. Unless validation is `steady`, only its second half can be that."""
    network = model.network
    assert isinstance(network, CaptionModel)
    stages = network.stages(feed.config, feed.corpus())
    trainers = {
        stage: StageTrainer(network, stage, stages.count(stage), feed, runtime, context)
        for stage in dict.fromkeys(stages)
    }
    optimisers = {stage.name: trainer.optimiser for stage, trainer in trainers.items()}
    total = sum(trainers[stage].schedule.per_epoch for stage in stages)
    position = checkpoint.restore(network, optimisers)
    context.wait()  # no one writes before all have read
    if context.is_main:
        _announce(position, total, checkpoint)

    for number in range(len(position.history), len(stages)):
        stage = stages[number]
        trainer = trainers[stages[number]]
        epoch = stages[:number].count(stages[number])
        saved_at = time.monotonic()
        steps = trainer.schedule.steps(epoch)
        trainer.enter()
        for index in range(len(position.losses), len(steps)):
            if context.is_main:
                progress.report("Training", position.step, total, "step")
                if time.monotonic() - saved_at > SAVE_EVERY and _finite(network):
                    checkpoint.save(network, optimisers, position)
                    saved_at = time.monotonic()
            position.losses.append(trainer.update(steps[index], epoch, index, position.step))
            position.step += 1
            if not math.isfinite(position.losses[-1]):
                raise _diverged(number)
        if not _finite(network.eval()):
            raise _diverged(number)
        cider = validate() if context.is_main and (stage.judged or number + 1 == len(stages)) else None
        contested = stage.judged and epoch > (0 if steady else (trainer.epochs + 1) // 2)
        _close_epoch(
            position, Epoch(epoch=number + 1, stage=stage.name, loss=fmean(position.losses), cider=cider), contested
        )
        if context.is_main:
            if position.best_epoch == number + 1:
                replace(model, manifest=_manifest(model, position)).save(checkpoint.output)
            else:
                write_manifest(checkpoint.output, _manifest(model, position))
            checkpoint.save(network, optimisers, position)
            _log_epoch(position, len(stages), named=len(trainers) > 1)
    progress.report("Training", total, total, "step")
    return _manifest(model, position)


def _finite(network: torch.nn.Module) -> bool:
    return bool(torch.nn.utils.get_total_norm([each.detach() for each in network.parameters()], math.inf).isfinite())


def _diverged(epoch: int) -> TrainingError:
    return TrainingError(
        f"The loss stopped being finite in epoch {epoch + 1}. The last good checkpoint and model are kept. "
        "Try a lower training.learning_rate."
    )


def _close_epoch(position: TrainingState, result: Epoch, contested: bool) -> None:
    """A tie goes to the later epoch, and so does a run with nothing to validate on."""
    best = position.history[position.best_epoch - 1].cider if contested else None
    if best is None or (result.cider or 0) >= best:
        position.best_epoch = result.epoch
    position.history.append(result)
    position.losses = []


def _manifest(model: Model, position: TrainingState) -> Manifest:
    assert model.manifest.trained_on, "a model that trains has data"
    return model.manifest.but(
        trained_on=model.manifest.trained_on.but(epoch=position.best_epoch, history=position.history)
    )


def _announce(position: TrainingState, steps: int, checkpoint: Checkpoint) -> None:
    if position.best_epoch:
        try:
            Model.load(checkpoint.output)
        except ModelError as error:
            raise ModelError(f"{error} The best epoch's model is lost; pass --overwrite to train again.") from error
    if position.step >= steps:
        log.info("Nothing to resume: this run has finished already.")
    elif position.step:
        log.info("Resuming in epoch %d, after step %d of %d.", len(position.history) + 1, position.step, steps)


def _log_epoch(position: TrainingState, epochs: int, named: bool) -> None:
    last = position.history[-1]
    stage = f" ({last.stage})" if named else ""
    cider = "" if last.cider is None else f", validation CIDEr-D {last.cider:.1f}"
    kept = ", saved" if position.best_epoch == last.epoch else ""
    log.info("Epoch %d/%d%s: loss %.3f%s%s", last.epoch, epochs, stage, last.loss, cider, kept)
