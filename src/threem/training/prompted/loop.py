"""The loop for a prompted model. `training.loop` cannot serve: its batches are rows of one style id and no prompt."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import torch

from threem import progress
from threem.errors import TrainingError
from threem.models.prompted.network import PromptedModel
from threem.runtime import Runtime
from threem.store.manifest import Epoch
from threem.store.saved import Model
from threem.training import loop
from threem.training.checkpoint import Checkpoint
from threem.training.prompted.loss import losses
from threem.training.prompted.packing import Pack
from threem.training.trainer import lr_scale

log = logging.getLogger(__name__)

PASS_TOKENS = 900  # in one forward pass, which bounds its memory
REWARD_WEIGHT = 3.0  # a label counts as much as this many tokens

Step = Sequence[Pack]


def fit(
    model: Model, epochs: Sequence[Sequence[Step]], checkpoint: Checkpoint, runtime: Runtime, stop_at: int | None = None
) -> None:
    """Train the newest adapter, with the reward head if that is the shared one, and save the model. It resumes.

    `stop_at` ends it at that step, part-way through its schedule.
    """
    network = model.network
    config = model.manifest.config.training
    assert isinstance(network, PromptedModel)
    trained = list(network.adapter(-1).parameters())
    if len(network.adapters) == 1:
        trained.append(network.reward_head)
    network.requires_grad_(False)
    for parameter in trained:
        parameter.requires_grad_(True)
    optimiser = torch.optim.AdamW(trained, betas=(0.9, 0.98), weight_decay=config.weight_decay, fused=True)
    position = checkpoint.restore(network, {"words": optimiser})
    total = sum(len(steps) for steps in epochs)
    if position.step:
        log.info("Resuming after step %d of %d.", position.step, total)

    saved_at = time.monotonic()
    for steps in epochs[len(position.history) :]:
        for step in steps[len(position.losses) :]:
            if position.step == stop_at:
                break
            progress.report("Training", position.step, total, "step")
            optimiser.zero_grad()
            loss = _backward(network, step, runtime)
            norm = torch.nn.utils.clip_grad_norm_(trained, config.clip_norm or math.inf)
            if not (math.isfinite(loss) and norm.isfinite()):
                raise TrainingError("The loss stopped being finite. Try a lower training.learning_rate.")
            if config.clip_value:
                torch.nn.utils.clip_grad_value_(trained, config.clip_value)
            share = lr_scale(config, position.step, len(steps), len(epochs))
            optimiser.param_groups[0]["lr"] = config.learning_rate * share
            optimiser.step()
            position.losses.append(loss)
            position.step += 1
            if time.monotonic() - saved_at > loop.SAVE_EVERY:
                checkpoint.save(network, {"words": optimiser}, position)
                saved_at = time.monotonic()
        position.history.append(Epoch(epoch=len(position.history) + 1, loss=fmean(position.losses), cider=None))
        position.losses = []
        log.info("Epoch %d/%d: loss %.3f", len(position.history), len(epochs), position.history[-1].loss)
    checkpoint.save(network, {"words": optimiser}, position)
    progress.report("Training", total, total, "step")
    assert model.manifest.trained_on, "a model that trains has data"
    trained_on = model.manifest.trained_on.but(epoch=len(epochs), history=position.history)
    replace(model, manifest=model.manifest.but(trained_on=trained_on)).save(checkpoint.output)


def _backward(network: PromptedModel, step: Step, runtime: Runtime) -> float:
    """Add the step's gradient, and give its mean loss for a token to imitate."""
    tokens = sum(len(pack) for pack in step)
    word_losses = []
    for packs in _passes(step):
        with runtime.autocast():
            words, rewards = losses(network, packs)
        ((words.sum() + REWARD_WEIGHT * rewards.sum()) / tokens).backward()
        word_losses += words.tolist()
    return fmean(word_losses or [0.0])


def _passes(step: Step) -> Iterator[list[Pack]]:
    packs: list[Pack] = []
    for pack in step:
        if packs and sum(map(len, packs)) + len(pack) > PASS_TOKENS:
            yield packs
            packs = []
        packs.append(pack)
    yield packs
