"""The device and number format that models run with."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from threem.errors import ConfigError, suggest

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Runtime:
    """`precision` is that of the pretrained image encoders. Decoders run in fp32."""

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


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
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


class PackedLinear(nn.Module):
    """A frozen linear layer in oneDNN's own weight layout."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 1024)
        self.offset = None if linear.bias is None else linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed, self.offset, "none", [], "")
        return y


def can_pack(runtime: Runtime) -> bool:
    return (
        runtime.device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and (runtime.precision == "fp32" or _has_bf16(runtime.device))
    )


def pack_linears(module: nn.Module) -> None:
    """Route a frozen module's linear layers through oneDNN, which beats PyTorch's default on AMD processors."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, PackedLinear(child))
        else:
            pack_linears(child)
