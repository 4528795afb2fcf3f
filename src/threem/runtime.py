"""The device and number format that models run with."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from threem.errors import ConfigError, suggest

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}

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
            precision = "bf16" if _has_bf16(chosen) else "fp32"
        if precision not in PRECISIONS:
            raise ConfigError(f"Unknown precision {precision!r}. {suggest(precision, ['auto', *PRECISIONS])}")
        return cls(chosen, precision)

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    def autocast(self) -> AbstractContextManager[object]:
        return nullcontext() if self.precision == "fp32" else torch.autocast(self.device.type, self.dtype)

    def tuned(self, module: Module, *, pack: bool = True) -> Module:
        """Freeze a module, move it here, and put its linear layers in this precision."""
        for parent in list(module.requires_grad_(False).modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Linear):
                    child.to(self.device, self.dtype)
                    if pack and _can_pack(self):
                        setattr(parent, name, PackedLinear(child))
        return module.to(self.device)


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
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def frozen_linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], weight.shape[0], bias is not None, device="meta")
    linear.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        linear.bias = nn.Parameter(bias, requires_grad=False)
    return linear


class PackedLinear(nn.Module):
    """A frozen linear layer in oneDNN's own weight layout, which beats PyTorch's default on AMD processors."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.dtype = linear.weight.dtype
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 1024)
        self.offset = None if linear.bias is None else linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = _Product.apply(x.to(self.dtype), self) if x.requires_grad else self.product(x.to(self.dtype))
        return y

    def product(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed, self.offset, "none", [], "")
        return y

    @cached_property
    def transposed(self) -> "PackedLinear":
        return PackedLinear(frozen_linear(self.packed.to_dense().T.contiguous()))


class _Product(torch.autograd.Function):
    """Lets a gradient through a packed layer, to the adapters before it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: PackedLinear) -> Tensor:
        ctx.layer = layer
        return layer.product(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed.product(gradient.contiguous()), None


def _can_pack(runtime: Runtime) -> bool:
    return (
        runtime.device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and (runtime.precision == "fp32" or _has_bf16(runtime.device))
    )
