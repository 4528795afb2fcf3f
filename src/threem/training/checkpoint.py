"""What a run needs to resume, kept apart from the saved model in `checkpoint/`."""

import itertools
import json
import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from threem.config import BASE_SETTING
from threem.errors import InputError, ModelError, first_few
from threem.files import locked, write_file
from threem.store.manifest import FILES, Epoch, check_version, read_json
from threem.store.saved import Model
from threem.store.tensors import read_tensors, write_tensors

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
EPOCHS = "training.epochs"
LATER_EPOCHS = ("training.style_epochs", "training.self_critical_epochs")
CONTENT = ("captions", "photos", "source model")  # hashes, which would tell a reader nothing

Optimisers = Mapping[str, torch.optim.Optimizer]  # by stage


@dataclass
class TrainingState:
    """How far a run has come."""

    step: int = 0
    losses: list[float] = field(default_factory=list)  # of the epoch under way
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0


class Checkpoint:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.folder = output / "checkpoint"
        self._run = self.folder / "run.json"
        self._state = self.folder / "state.safetensors"

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.output / ".lock", f"Another process is training in {self.output}.")

    def source(self, folder: Path) -> Model:
        """The model that a run starts from, which the run must leave as it is."""
        if self.output.resolve() in (folder.resolve(), (folder / "checkpoint").resolve()):
            raise InputError(f"{folder} is the model to start from, and is never changed. Name another folder with -o.")
        return Model.load(folder)

    def obstacle(self, identity: dict[str, Any]) -> str | None:
        """Why a run with this data and these settings cannot go on in the folder, if it cannot."""
        if not self._run.exists():
            taken = any((self.output / name).exists() for name in FILES) or self._state.exists()
            return f"{self.output} holds a model already, and no checkpoint to resume from." if taken else None
        try:
            content = read_json(self._run)
            check_version(self._run, content, FORMAT_VERSION)
            old = dict(content["identity"])
        except (ModelError, KeyError, TypeError, ValueError) as error:
            return f"The checkpoint in {self.output} cannot be read: {error}"
        one_stage = not any(identity.get(key) for key in LATER_EPOCHS)
        changed = [
            f"the {key} changed" if key in CONTENT else f"{key} was {old[key]} and is now {value}"
            for key, value in identity.items()
            if old.get(key, value) != value
            and key != BASE_SETTING
            and not (key == EPOCHS and value > old[key] and one_stage)
        ]
        return f"{self.output} holds a run with other data or settings: {first_few(changed)}." if changed else None

    def check(self, identity: dict[str, Any], overwrite: bool) -> None:
        if not overwrite and (obstacle := self.obstacle(identity)):
            raise InputError(f"{obstacle} Choose another folder, or pass --overwrite to start again in this one.")

    def claim(self, identity: dict[str, Any], overwrite: bool) -> None:
        """Make the folder this run's own. The caller holds its lock."""
        self.check(identity, overwrite)
        if overwrite and not self._was_interrupted(identity):
            self._state.unlink(missing_ok=True)
        elif self._state.exists() and (before := read_json(self._run)["identity"][EPOCHS]) != identity[EPOCHS]:
            log.warning(
                "The epochs changed from %d to %d. The run goes on with its schedule stretched, so it will not end on "
                "the weights of a run planned that long; --overwrite starts again.",
                *(before, identity[EPOCHS]),
            )
        for leftover in (
            *self.output.glob(".*.partial"),
            *self.folder.glob(".*.partial"),
            *self.folder.glob(".tmp??????"),
        ):
            leftover.unlink()
        write_file(self._run, json.dumps({"format_version": FORMAT_VERSION, "identity": identity}, indent=1) + "\n")

    def _was_interrupted(self, identity: dict[str, Any]) -> bool:
        """Whether this very run stopped part-way. A command with --overwrite, given again, should resume too."""
        try:
            if self.obstacle(identity) or read_json(self._run)["identity"][EPOCHS] != identity[EPOCHS]:
                return False
            position = read_tensors(self._state)[1]
            if position["best_epoch"]:
                Model.load(self.output)
        except ModelError:
            return False
        return bool(len(position["history"]) < sum(identity[key] for key in (EPOCHS, *LATER_EPOCHS)))

    def save(self, network: torch.nn.Module, optimisers: Optimisers, position: TrainingState) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        for (name, parameter), stage in itertools.product(network.named_parameters(), optimisers):
            slots = optimisers[stage].state.get(parameter, {})
            tensors |= {f"{stage}/{slot}/{name}": tensor for slot, tensor in slots.items()}
        write_tensors(self._state, tensors, vars(position) | {"history": [e.model_dump() for e in position.history]})

    def restore(self, network: torch.nn.Module, optimisers: Optimisers) -> TrainingState:
        if not self._state.exists():
            return TrainingState()
        try:
            tensors, about = read_tensors(self._state)
        except ModelError as error:
            raise ModelError(f"{error} Pass --overwrite to train again from the start.") from error
        parameters = dict(network.named_parameters())
        weights = {}
        for key, tensor in tensors.items():
            stage, *slot, name = key.split("/")
            if stage == "network":
                weights[name] = tensor
            else:
                optimisers[stage].state[parameters[name]][slot[0]] = tensor.to(parameters[name].device, copy=True)
        network.load_state_dict(weights)
        return TrainingState(**about | {"history": [Epoch.checked(epoch) for epoch in about["history"]]})
