"""SmolVLM's vision tower: a square photo in, a grid of the language model's tokens out."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention, unfold

from threem.runtime.onednn import frozen_linear

AT = "model.vision_model"

Prepare = Callable[[str, Callable[[], nn.Linear]], nn.Module]  # a layer's name and a way to read it, to the layer


def _linear(weights: Mapping[str, Tensor], *names: str) -> nn.Linear:
    weight, bias = (torch.cat([weights[f"{AT}.{name}.{part}"] for name in names]) for part in ("weight", "bias"))
    return frozen_linear(weight.flatten(1), bias)


class Norm(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Mapping[str, Tensor], name: str, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        for part in ("weight", "bias"):
            self.register_buffer(part, weights[f"{AT}.{name}.{part}"].float())

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight.shape, self.weight, self.bias, self.epsilon)


class Block(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], at: str, heads: int, epsilon: float, prepare: Prepare) -> None:
        super().__init__()

        def linear(*names: str) -> nn.Module:
            return prepare(names[0], partial(_linear, weights, *names))

        self.heads = heads
        self.first_norm, self.second_norm = (Norm(weights, f"{at}.layer_norm{n}", epsilon) for n in (1, 2))
        self.qkv = linear(*(f"{at}.self_attn.{name}_proj" for name in "qkv"))
        self.out = linear(f"{at}.self_attn.out_proj")
        self.up, self.down = (linear(f"{at}.mlp.fc{n}") for n in (1, 2))

    def forward(self, x: Tensor) -> Tensor:
        """It adds to `x` (photos, patches, width) in place."""
        heads = self.qkv(self.first_norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x += self.out(scaled_dot_product_attention(heads[0], heads[1], heads[2]).transpose(1, 2).flatten(2))
        x += self.down(gelu(self.up(self.second_norm(x)), approximate="tanh"))
        return x


class VisionTower(nn.Module):
    keep_fp32 = ("patches", "connector")
    positions: Tensor

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], prepare: Prepare) -> None:
        super().__init__()
        vision = config["vision_config"]
        heads = vision.get("num_attention_heads", 16)
        epsilon = vision.get("layer_norm_eps", 1e-6)
        # It works at its native size only: at smaller ones, or with merged patches, a dog becomes a horse.
        self.side: int = vision["image_size"]
        self.patch: int = vision["patch_size"]
        self.merge: int = config.get("scale_factor", 2)
        self.patches = _linear(weights, "embeddings.patch_embedding")
        self.register_buffer("positions", weights[f"{AT}.embeddings.position_embedding.weight"].float())
        layers = range(vision.get("num_hidden_layers", 12))
        self.blocks = nn.Sequential(*(Block(weights, f"encoder.layers.{n}", heads, epsilon, prepare) for n in layers))
        self.norm = Norm(weights, "post_layernorm", epsilon)
        self.connector = frozen_linear(weights["model.connector.modality_projection.proj.weight"])

    def forward(self, pixels: Tensor) -> Tensor:
        """(photos, 3, side, side) in -1..1 to (photos, cells, width), row by row."""
        x = self.patches(unfold(pixels, self.patch, stride=self.patch).mT.contiguous()) + self.positions
        x = self.norm(self.blocks(x))
        cells = self.side // self.patch // self.merge
        squares = x.view(len(x), cells, self.merge, cells, -1).transpose(2, 3)  # a token is a square of patches
        tokens: Tensor = self.connector(squares.reshape(len(x), cells * cells, -1))
        return tokens
