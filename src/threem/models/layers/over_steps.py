"""A linear layer that runs at every word, whose weight's gradient is one product for the whole caption.

Left to autograd, each word makes a gradient the size of the weight and adds it to the last, which is bound by memory.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Product = Callable[[Tensor], Tensor]
Uses = list[tuple[Tensor, Tensor]]  # each step's input, and its output's gradient


def over_steps(layer: nn.Linear) -> Product:
    """Stands for `layer` in one pass."""
    if not (torch.is_grad_enabled() and isinstance(layer, nn.Linear) and layer.weight.requires_grad):
        return layer
    weight = layer.weight.detach()
    device = layer.weight.device.type
    uses = Uses()
    if torch.is_autocast_enabled(device):
        weight = weight.to(torch.get_autocast_dtype(device))
    tie = _AllSteps.apply(layer.weight, uses)

    def product(x: Tensor) -> Tensor:
        y: Tensor = _Step.apply(x.to(weight.dtype), tie, weight, uses)
        return y if layer.bias is None else y + layer.bias

    return product


class _AllSteps(torch.autograd.Function):
    """Every step takes its output, so its backward runs after all of theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, uses: Uses) -> Tensor:
        ctx.uses = uses
        ctx.set_materialize_grads(False)
        return weight.new_empty(())

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor, None]:
        inputs, gradients = (torch.cat(each) for each in zip(*ctx.uses, strict=True))
        ctx.uses.clear()
        return gradients.T @ inputs, None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, tie: Tensor, weight: Tensor, uses: Uses) -> Tensor:
        ctx.uses = uses
        ctx.save_for_backward(x, weight)
        return x @ weight.T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None, None, None]:
        x, weight = ctx.saved_tensors
        ctx.uses.append((x, gradient))
        return gradient @ weight if ctx.needs_input_grad[0] else None, None, None, None
