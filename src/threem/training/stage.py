"""One stage at work: its optimiser, its learning rate, and its update."""

import math
from functools import partial

import numpy as np
import torch
from torch import nn

from threem.config import TrainingConfig
from threem.models.base import CaptionModel, Stage
from threem.runtime import Runtime
from threem.training.batches import Feed, Schedule, Step
from threem.training.team import Objective, Team

WARM_UP = 0.1  # of a one-cycle stage


def rate_share(config: TrainingConfig, step: int, per_epoch: int, epochs: int) -> float:
    """The share of its learning rate that a stage uses at this step of its own."""
    if config.schedule == "step":
        return 0.8 ** (step // per_epoch // 5)
    done = (step + 0.5) / (epochs * per_epoch)
    return done / WARM_UP if done < WARM_UP else (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


class Worker:
    def __init__(
        self, network: CaptionModel, stage: Stage, epochs: int, feed: Feed, runtime: Runtime, team: Team
    ) -> None:
        self.network, self.stage, self.epochs, self.schedule = network, stage, epochs, Schedule(feed, stage)
        self._feed, self._runtime, self._team = feed, runtime, team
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
        self._objective = self._team.wrap(Objective(self.network, self.stage.loss))

    def update(self, step: Step, epoch: int, index: int, serial: int) -> float:
        """Take step `index` of this stage's `epoch`, which is step `serial` of the run, if its loss is finite."""
        config, own = self._feed.config, epoch * self.schedule.per_epoch + index
        # Seeding each step spares the checkpoint the state of every device's generator.
        torch.manual_seed(int(np.random.SeedSequence([config.seed, serial, self._team.rank]).generate_state(1)[0]))
        self.network.zero_grad()
        loss = self._gradients(step, epoch, own / (self.epochs * self.schedule.per_epoch))
        if math.isfinite(loss):
            for part in self.stage.trained:
                if config.clip_norm:
                    nn.utils.clip_grad_norm_(part.parameters, config.clip_norm)
                if config.clip_value:
                    nn.utils.clip_grad_value_(part.parameters, config.clip_value)
            for group in self.optimiser.param_groups:
                group["lr"] = group["rate"] * rate_share(config, own, self.schedule.per_epoch, self.epochs)
            self.optimiser.step()
        return loss

    def _gradients(self, step: Step, epoch: int, done: float) -> float:
        """Each part counts by its words, so any number of passes and processes give the whole batch's gradient."""
        team, total = self._team, torch.zeros((), device=self._runtime.device)
        passes = math.ceil(len(step.photos) / self.stage.at_once / team.size) if self.stage.at_once else 1
        parts = step.split(passes * team.size)
        shares = [(part, team.size * part.words / step.words) for part in parts[team.rank :: team.size]]
        shares += [(parts[0], 0.0)] * (math.ceil(len(parts) / team.size) - len(shares))  # all must make as many passes
        assert self._objective, "`enter` comes first"
        for at, (part, weight) in enumerate(shares, 1):
            with team.keeping_gradients(self._objective, at < len(shares)):
                with self._runtime.autocast():
                    loss = weight * self._objective(partial(self._feed.load, part, epoch, done))
                loss.backward()
            total += loss.detach()
        return team.mean(total)
