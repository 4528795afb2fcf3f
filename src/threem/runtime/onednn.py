"""Frozen linear layers for x86 processors, in oneDNN's own weight layouts."""

import math
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn

BLOCK = 64  # inputs that are rotated together
MIN_INT8_WIDTH = 256  # below it, int8 saves less than its rounding costs
ZERO = 128  # activations are unsigned
MAX_INT8_WEIGHT = 63  # with 8-bit weights, the 16-bit sums of a processor without VNNI would overflow
INT8_FORMAT = 1  # raise it when `quantise` would give other numbers, since they are kept on disk
POINTWISE = ((1, 1), (0, 0), (1, 1), 1)  # a convolution's stride, padding, dilation and groups
PLAIN_OUTPUT = (1.0, 0, torch.float32, "none", (), "")  # its scale, zero point and type, and no activation


class _UninitialisedLinear(nn.Linear):
    def reset_parameters(self) -> None:
        """Drawing numbers, even on the meta device, would import most of a second's worth of PyTorch."""


def frozen_linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    linear = _UninitialisedLinear(weight.shape[1], weight.shape[0], bias is not None, device="meta")
    linear.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        linear.bias = nn.Parameter(bias, requires_grad=False)
    return linear


@cache
def can_pack() -> bool:
    """The operators are private to PyTorch, so they are tried once. Where they fail, plain layers serve."""
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")):
        return False
    linear = frozen_linear(torch.eye(BLOCK))
    x = torch.ones(1, BLOCK)
    try:
        layers = (PackedLinear(linear), Int8Linear(**quantise(linear)))
        return all(torch.allclose(layer(x), x, atol=0.1) for layer in layers)
    except (AttributeError, RuntimeError, TypeError):
        return False


def packed(linear: nn.Linear, *, int8: bool) -> nn.Module:
    return Int8Linear(**quantise(linear)) if int8 and suits_int8(linear) else PackedLinear(linear)


def suits_int8(linear: nn.Linear) -> bool:
    return min(linear.weight.shape) >= MIN_INT8_WIDTH and linear.in_features % BLOCK == 0


def quantise(linear: nn.Linear) -> dict[str, Tensor]:
    """The arguments of an `Int8Linear`."""
    weight = _rotated(linear.weight.detach().float())
    scales = _largest(weight)[:, 0] / MAX_INT8_WEIGHT
    parts = {"weight": weight.div_(scales[:, None]).round_().to(torch.int8), "scales": scales}
    return parts if linear.bias is None else parts | {"bias": linear.bias.detach().float()}


class PackedLinear(nn.Module):
    """It beats PyTorch's default on AMD processors."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.dtype = linear.weight.dtype
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 1024)
        self.offset = None if linear.bias is None else linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = _FrozenMatmul.apply(x.to(self.dtype), self) if x.requires_grad else self.product(x.to(self.dtype))
        return y

    def product(self, x: Tensor) -> Tensor:
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.packed, self.offset, "none", [], "")
        return y

    @cached_property
    def transposed(self) -> "PackedLinear":
        return PackedLinear(frozen_linear(self.packed.to_dense().T.contiguous()))


class _FrozenMatmul(torch.autograd.Function):
    """Lets a gradient through a packed layer, to the adapters before it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: "PackedLinear | Int8Linear") -> Tensor:
        ctx.layer = layer
        return layer.product(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed.product(gradient.contiguous()), None


class Int8Linear(nn.Module):
    """Each input row and each output has its own scale, so nothing needs calibrating. A gradient passes in int8 too.

    A few inputs of a transformer are far larger than the rest, and would take up the whole range. Rotating inputs and
    weights alike spreads them out, and leaves the product as it was.
    """

    def __init__(self, weight: Tensor, scales: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.inputs = weight.shape[1]
        self.matmul = Int8Matmul(weight, scales) if _has_vnni() else Int8Conv(weight, scales)
        self.offset = bias

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = _FrozenMatmul.apply(x, self) if x.requires_grad else self.product(x)
        return y

    def product(self, x: Tensor) -> Tensor:
        rows = _rotated(x.flatten(0, -2))
        scale = _largest(rows) / (ZERO - 1)
        y = self.matmul(rows.div_(scale).add_(ZERO + 0.5).to(torch.uint8))
        y = y.mul_(scale) if self.offset is None else torch.addcmul(self.offset, y, scale, out=y)
        return y.view(*x.shape[:-1], y.shape[1])

    @cached_property
    def transposed(self) -> nn.Module:
        weight = self.product(torch.eye(self.inputs))  # the only copy of the weights is the packed one
        return packed(frozen_linear(weight if self.offset is None else weight - self.offset), int8=True)


class Int8Matmul:
    """Unsigned rows (R, inputs) times signed weights, to scaled sums (R, outputs)."""

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self._weights = (packed, scales, torch.zeros(len(weight), dtype=torch.long), None)

    def __call__(self, rows: Tensor) -> Tensor:
        sums: Tensor = torch.ops.onednn.qlinear_pointwise(rows, 1.0, ZERO, *self._weights, *PLAIN_OUTPUT)
        return sums


class Int8Conv:
    """The same sums, as a 1x1 convolution over an image with a pixel for each row.

    Without VNNI, oneDNN's matmul lays the weights out anew at every call, which more than doubles a decoding step.
    """

    def __init__(self, weight: Tensor, scales: Tensor) -> None:
        image = [1, weight.shape[1], 1, 64]
        packed = torch.ops.onednn.qconv_prepack(weight[:, :, None, None], scales, 1.0, ZERO, *POINTWISE, image)
        self._weights = (packed, scales, torch.zeros(len(weight), dtype=torch.long), None)

    def __call__(self, rows: Tensor) -> Tensor:
        image = rows[None, None].permute(0, 3, 1, 2)  # (1, inputs, 1, R), with its channels last in memory
        sums: Tensor = torch.ops.onednn.qconv_pointwise(image, 1.0, ZERO, *self._weights, *POINTWISE, *PLAIN_OUTPUT)
        return sums[0, :, 0].T.contiguous()


@cache
def _has_vnni() -> bool:
    has = torch.cpu.get_capabilities()
    return bool(has.get("avx512_vnni") or has.get("avx_vnni"))


def _largest(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-20)


def _rotated(rows: Tensor) -> Tensor:
    return (rows.reshape(-1, BLOCK) @ _hadamard()).view(rows.shape)


@cache
@torch.inference_mode(False)  # it is kept, and may next be used in training
def _hadamard() -> Tensor:
    signs = torch.tensor([[(-1.0) ** (a & b).bit_count() for a in range(BLOCK)] for b in range(BLOCK)])
    return signs / math.sqrt(BLOCK)
