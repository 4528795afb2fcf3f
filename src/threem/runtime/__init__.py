"""The device and number format that models run with."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from threem.errors import ConfigError, suggest
from threem.runtime.onednn import can_pack, packed

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.float32}  # and what lies between layers

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Runtime:
    """`precision` is that of the matrix products. States, sums and trained weights stay in fp32."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Runtime":
        chosen = _device(device)
        if precision == "auto":
            precision = "bf16" if _has_bf16(chosen) else "int8" if _has_onednn(chosen) else "fp32"
        if precision not in PRECISIONS:
            raise ConfigError(f"Unknown precision {precision!r}. {suggest(precision, ['auto', *PRECISIONS])}")
        if precision == "int8" and not _has_onednn(chosen):
            raise ConfigError("The precision int8 needs the device cpu, and an x86 processor with AVX2.")
        return cls(chosen, precision)

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def photo_batch(self) -> int:
        """Photos to encode at once: enough rows to keep the describer's language model busy."""
        return 64 if self.device.type == "cuda" else 16

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype) if self.precision == "bf16" else nullcontext()

    def freeze_and_pack(self, module: Module, *, int8: bool = True) -> Module:
        """Freeze a module, move it here, and put its linear layers in this precision.

        Under int8, the layers that a module names in `keep_fp32` stay in fp32, and without `int8` they all do.
        """
        for parent in [each for each in module.requires_grad_(False).modules() if not isinstance(each, nn.Linear)]:
            for name, child in parent.named_children():
                if isinstance(child, nn.Linear):
                    setattr(parent, name, self.pack(child, int8=int8 and name not in getattr(parent, "keep_fp32", ())))
        return module.to(self.device)

    def pack(self, linear: nn.Linear, *, int8: bool) -> nn.Module:
        """One frozen layer, as `freeze_and_pack` leaves it."""
        linear.to(self.device, self.dtype)
        if _has_onednn(self.device) and (self.precision != "bf16" or _has_bf16(self.device)):
            return packed(linear, int8=int8 and self.precision == "int8")
        return linear


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # under torchrun, each process has its own
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ConfigError(f"Cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
    return device


def _has_bf16(device: torch.device) -> bool:
    """Without hardware support, bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    native = device.type == "cpu" and can_pack() and torch.cpu.get_capabilities().get("avx512_bf16")
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())  # which heeds ONEDNN_MAX_CPU_ISA


def _has_onednn(device: torch.device) -> bool:
    return device.type == "cpu" and can_pack()
