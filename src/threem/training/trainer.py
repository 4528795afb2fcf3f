"""One stage at work: its optimiser, its learning rate, and its update."""

import math
from functools import partial

import numpy as np
import torch
from torch import nn

from threem.config import TrainingConfig
from threem.models.base import CaptionModel, Stage
from threem.runtime import Runtime
from threem.training.batches import Schedule, Step, TrainingData
from threem.training.distributed import DistributedContext, Objective

WARMUP_SHARE = 0.1  # of a one-cycle stage


def lr_scale(config: TrainingConfig, step: int, per_epoch: int, epochs: int) -> float:
    """The share of its learning rate that a stage uses at this step of its own."""
    if config.schedule == "step":
        return 0.8 ** (step // per_epoch // 5)
    done = (step + 0.5) / (epochs * per_epoch)
    return (
        done / WARMUP_SHARE
        if done < WARMUP_SHARE
        else (1 + math.cos(math.pi * (done - WARMUP_SHARE) / (1 - WARMUP_SHARE))) / 2
    )


class StageTrainer:
    def __init__(
        self,
        network: CaptionModel,
        stage: Stage,
        epochs: int,
        feed: TrainingData,
        runtime: Runtime,
        context: DistributedContext,
    ) -> None:
        self.network = network
        self.stage = stage
        self.epochs = epochs
        self.schedule = Schedule(feed, stage)
        self._feed = feed
        self._runtime = runtime
        self._context = context
        self._objective: nn.Module | None = None
        groups = [
            {"params": chosen, "rate": part.rate, "weight_decay": feed.config.weight_decay * decays}
            for part in stage.trained
            for decays in (True, False)  # biases do not
            if (chosen := [parameter for parameter in part.parameters if (parameter.ndim > 1) == decays])
        ]
        self.optimiser = torch.optim.AdamW(groups, fused=True)  # with no decay, it is the papers' Adam

    def enter(self) -> None:
        trained = {parameter for part in self.stage.trained for parameter in part.parameters}
        for parameter in self.network.parameters():
            parameter.requires_grad_(parameter in trained)
        self._objective = self._context.wrap(Objective(self.network, self.stage.loss))

    def update(self, step: Step, epoch: int, index: int, serial: int) -> float:
        """Take step `index` of this stage's `epoch`, which is step `serial` of the run, if its loss is finite."""
        config = self._feed.config
        own = epoch * self.schedule.per_epoch + index
        # Seeding each step spares the checkpoint the state of every device's generator.
        torch.manual_seed(int(np.random.SeedSequence([config.seed, serial, self._context.rank]).generate_state(1)[0]))
        self.network.zero_grad()
        loss = self._gradients(step, epoch, own / (self.epochs * self.schedule.per_epoch))
        if math.isfinite(loss):
            for part in self.stage.trained:
                if config.clip_norm:
                    nn.utils.clip_grad_norm_(part.parameters, config.clip_norm)
                if config.clip_value:
                    nn.utils.clip_grad_value_(part.parameters, config.clip_value)
            for group in self.optimiser.param_groups:
                group["lr"] = group["rate"] * lr_scale(config, own, self.schedule.per_epoch, self.epochs)
            self.optimiser.step()
        return loss

    def _gradients(self, step: Step, epoch: int, done: float) -> float:
        """Each part counts by its words, so any number of passes and processes give the whole batch's gradient."""
        context = self._context
        total = torch.zeros((), device=self._runtime.device)
        passes = math.ceil(len(step.photos) / self.stage.at_once / context.size) if self.stage.at_once else 1
        parts = step.split(passes * context.size)
        shares = [(part, context.size * part.words / step.words) for part in parts[context.rank :: context.size]]
        shares += [(parts[0], 0.0)] * (
            math.ceil(len(parts) / context.size) - len(shares)
        )  # all must make as many passes
        assert self._objective, "`enter` comes first"
        for at, (part, weight) in enumerate(shares, 1):
            with context.no_sync(self._objective, at < len(shares)):
                with self._runtime.autocast():
                    loss = weight * self._objective(partial(self._feed.load, part, epoch, done))
                loss.backward()
            total += loss.detach()
        return context.mean(total)
