"""The layers of a SigLIP encoder, which SmolVLM's vision tower and both of SigLIP's own towers are made of."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

from threem.runtime.onednn import frozen_linear

Weights = Callable[[str], Tensor]  # a tensor by its name within the encoder
Prepare = Callable[[str, Callable[[], nn.Linear]], nn.Module]  # a layer's name and a way to read it, to the layer


def read_linear(weights: Weights, *names: str) -> nn.Linear:
    weight, bias = (torch.cat([weights(f"{name}.{part}") for name in names]) for part in ("weight", "bias"))
    return frozen_linear(weight.flatten(1), bias)


class Norm(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Weights, name: str, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        for part in ("weight", "bias"):
            self.register_buffer(part, weights(f"{name}.{part}").float())

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight.shape, self.weight, self.bias, self.epsilon)


class Block(nn.Module):
    def __init__(self, weights: Weights, at: str, heads: int, epsilon: float, prepare: Prepare) -> None:
        super().__init__()

        def linear(*names: str) -> nn.Module:
            return prepare(names[0], partial(read_linear, weights, *names))

        self.heads = heads
        self.first_norm, self.second_norm = (Norm(weights, f"{at}.layer_norm{n}", epsilon) for n in (1, 2))
        self.qkv = linear(*(f"{at}.self_attn.{name}_proj" for name in "qkv"))
        self.out = linear(f"{at}.self_attn.out_proj")
        self.up, self.down = (linear(f"{at}.mlp.fc{n}") for n in (1, 2))

    def forward(self, x: Tensor) -> Tensor:
        """It adds to `x` (batch, tokens, width) in place."""
        heads = self.qkv(self.first_norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x += self.out(scaled_dot_product_attention(heads[0], heads[1], heads[2]).transpose(1, 2).flatten(2))
        x += self.down(gelu(self.up(self.second_norm(x)), approximate="tanh"))
        return x
