"""SmolVLM's vision tower: a square photo in, a grid of the language model's tokens out."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import unfold

from threem.pretrained.encoder import Block, Norm, Prepare, read_linear
from threem.runtime.onednn import frozen_linear


class VisionTower(nn.Module):
    keep_fp32 = ("patches", "connector")
    positions: Tensor

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor], prepare: Prepare) -> None:
        super().__init__()

        def own(name: str) -> Tensor:
            return weights[f"model.vision_model.{name}"]

        vision = config["vision_config"]
        heads = vision.get("num_attention_heads", 16)
        epsilon = vision.get("layer_norm_eps", 1e-6)
        # It works at its native size only: at smaller ones, or with merged patches, a dog becomes a horse.
        self.side: int = vision["image_size"]
        self.patch: int = vision["patch_size"]
        self.merge: int = config.get("scale_factor", 2)
        self.patches = read_linear(own, "embeddings.patch_embedding")
        self.register_buffer("positions", own("embeddings.position_embedding.weight").float())
        layers = range(vision.get("num_hidden_layers", 12))
        self.blocks = nn.Sequential(*(Block(own, f"encoder.layers.{n}", heads, epsilon, prepare) for n in layers))
        self.norm = Norm(own, "post_layernorm", epsilon)
        self.connector = frozen_linear(weights["model.connector.modality_projection.proj.weight"])

    def forward(self, pixels: Tensor) -> Tensor:
        """(photos, 3, side, side) in -1..1 to (photos, cells, width), row by row."""
        x = self.patches(unfold(pixels, self.patch, stride=self.patch).mT.contiguous()) + self.positions
        x = self.norm(self.blocks(x))
        cells = self.side // self.patch // self.merge
        squares = x.view(len(x), cells, self.merge, cells, -1).transpose(2, 3)  # a token is a square of patches
        tokens: Tensor = self.connector(squares.reshape(len(x), cells * cells, -1))
        return tokens
