"""The one training loop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch

from threem import progress
from threem.bundle.manifest import Epoch, Manifest, write_manifest
from threem.bundle.saved import Model
from threem.config import TrainingConfig
from threem.errors import ModelError, TrainingError
from threem.training.batches import Batch, Batches
from threem.training.checkpoint import Checkpoint, Position
from threem.training.objective import word_loss

log = logging.getLogger(__name__)

SAVE_EVERY = 120  # seconds, besides the end of each epoch
WARM_UP = 0.1  # of a one-cycle run


def fit(
    model: Model, batches: Batches, checkpoint: Checkpoint, validate: Callable[[], float | None], settle: int
) -> Manifest:
    """Train, and keep the epoch that validates best in the output folder. None before epoch `settle` stays the best."""
    network, config = model.network, model.manifest.config.training
    optimiser = _optimiser(network, config)
    position, steps = checkpoint.restore(network, optimiser), config.epochs * batches.per_epoch
    _announce(position, steps, batches.per_epoch, checkpoint)
    saved_at = time.monotonic()
    while position.step < steps:
        epoch, start = divmod(position.step, batches.per_epoch)
        network.train()
        for images in batches.plan(epoch)[start:]:
            progress.report("Training", position.step, steps, "step")
            if time.monotonic() - saved_at > SAVE_EVERY:
                checkpoint.save(network, optimiser, position)
                saved_at = time.monotonic()
            # Seeding each step spares the checkpoint the state of every device's generator.
            torch.manual_seed(int(np.random.SeedSequence([config.seed, position.step]).generate_state(1)[0]))
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(config, position.step, batches.per_epoch)
            position.losses.append(_step(model, optimiser, batches.load(images, epoch), epoch))
            position.step += 1
        network.eval()
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            raise _diverged(epoch)
        _close_epoch(position, Epoch(epoch=epoch + 1, loss=fmean(position.losses), cider=validate()), settle)
        if position.best_epoch == epoch + 1:
            replace(model, manifest=_manifest(model, position)).save(checkpoint.output)
        else:
            write_manifest(checkpoint.output, _manifest(model, position))
        checkpoint.save(network, optimiser, position)
        saved_at = time.monotonic()
        _log_epoch(position, config.epochs)
    progress.report("Training", steps, steps, "step")
    return _manifest(model, position)


def learning_rate(config: TrainingConfig, step: int, per_epoch: int) -> float:
    if config.schedule == "step":
        return config.learning_rate * 0.8 ** (step // per_epoch // 5)
    done = (step + 0.5) / (config.epochs * per_epoch)
    rising, falling = done / WARM_UP, (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
    return config.learning_rate * (rising if done < WARM_UP else falling)


def _optimiser(network: torch.nn.Module, config: TrainingConfig) -> torch.optim.Optimizer:
    """AdamW, which with no decay is the paper's Adam. Biases do not decay."""
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=config.learning_rate, fused=True)


def _step(model: Model, optimiser: torch.optim.Optimizer, batch: Batch, epoch: int) -> float:
    config = model.manifest.config.training
    loss = word_loss(model, batch, epoch)
    if not loss.isfinite():
        raise _diverged(epoch)
    optimiser.zero_grad()
    loss.backward()
    if config.clip_norm:
        torch.nn.utils.clip_grad_norm_(model.network.parameters(), config.clip_norm)
    if config.clip_value:
        torch.nn.utils.clip_grad_value_(model.network.parameters(), config.clip_value)
    optimiser.step()
    return loss.item()


def _diverged(epoch: int) -> TrainingError:
    return TrainingError(
        f"The loss stopped being finite in epoch {epoch + 1}. The last good checkpoint and model are kept. "
        "Try a lower training.learning_rate."
    )


def _close_epoch(position: Position, result: Epoch, settle: int) -> None:
    """A tie goes to the later epoch, and so does a run with nothing to validate on."""
    best = position.history[position.best_epoch - 1] if position.best_epoch else None
    if best is None or best.epoch < settle or best.cider is None or (result.cider or 0) >= best.cider:
        position.best_epoch = result.epoch
    position.history.append(result)
    position.losses = []


def _manifest(model: Model, position: Position) -> Manifest:
    trained_on = model.manifest.trained_on.but(epoch=position.best_epoch, history=position.history)
    return model.manifest.but(trained_on=trained_on)


def _announce(position: Position, steps: int, per_epoch: int, checkpoint: Checkpoint) -> None:
    if position.best_epoch:
        try:
            Model.load(checkpoint.output)
        except ModelError as error:
            raise ModelError(f"{error} The best epoch's model is lost; pass --overwrite to train again.") from error
    if position.step >= steps:
        log.info("Nothing to resume: this run has finished already.")
    elif position.step:
        log.info("Resuming in epoch %d, after step %d of %d.", position.step // per_epoch + 1, position.step, steps)


def _log_epoch(position: Position, epochs: int) -> None:
    last = position.history[-1]
    cider = "" if last.cider is None else f", validation CIDEr-D {last.cider:.1f}"
    kept = ", saved" if position.best_epoch == last.epoch else ""
    log.info("Epoch %d/%d: loss %.3f%s%s", last.epoch, epochs, last.loss, cider, kept)
