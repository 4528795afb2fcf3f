"""The processes that torchrun starts. Each takes a share of every batch; the first alone writes and validates."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

from threem.models.base import Batch
from threem.runtime import Runtime

TIMEOUT = timedelta(days=2)  # the others wait while one extracts or validates


class Objective(nn.Module):
    """A stage's loss as a module, which is what distributed data parallel can wrap."""

    def __init__(self, network: nn.Module, loss: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.network = network
        self.loss = loss

    def forward(self, batch: Callable[[], Batch]) -> Tensor:
        self.network.train()
        return self.loss(batch())


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def wrap(self, objective: Objective) -> nn.Module:
        if self.size == 1:
            return objective
        return nn.parallel.DistributedDataParallel(objective, find_unused_parameters=True)

    def no_sync(self, wrapped: nn.Module, keep: bool) -> AbstractContextManager[object]:
        """Only the last of a step's passes needs to share its gradients."""
        return wrapped.no_sync() if keep and isinstance(wrapped, nn.parallel.DistributedDataParallel) else nullcontext()

    def mean(self, value: Tensor) -> float:
        if self.size > 1:
            distributed.all_reduce(value)
        return value.item() / self.size


@contextmanager
def joined(device: str, precision: str) -> Iterator[tuple[DistributedContext, Runtime]]:
    runtime = Runtime.choose(device, precision)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield DistributedContext(), runtime
        return
    if runtime.device.type == "cuda":
        torch.cuda.set_device(runtime.device)
    ours = not distributed.is_initialized()
    if ours:
        nccl = runtime.device.type == "cuda" and distributed.is_nccl_available()  # Windows has none
        distributed.init_process_group("nccl" if nccl else "gloo", timeout=TIMEOUT)
    try:
        yield DistributedContext(distributed.get_rank(), distributed.get_world_size()), runtime
    finally:
        if ours:
            distributed.destroy_process_group()
