"""LoRA: the one implementation, for training, for merged inference and for adapters that act on some rows only."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from threem.pretrained.llama import Llama


class LoraAdapter(nn.Module):
    """Adds `up @ down` to the weight of every projection in every layer. `down` is LoRA's A, and `up` is its B."""

    def __init__(self, text_config: Mapping[str, Any], rank: int, styles: int = 0) -> None:
        super().__init__()
        self.styles = nn.Parameter(torch.zeros(styles, text_config["hidden_size"]))  # added to one prompt token each
        self.down = nn.ParameterDict()
        self.up = nn.ParameterDict()
        for layer in range(text_config["num_hidden_layers"]):
            for name, (outputs, inputs) in Llama.shapes(text_config).items():
                down = torch.empty(rank, inputs)
                if not down.is_meta:  # as in loading, where arithmetic would cost a slow import
                    down.uniform_(-(inputs**-0.5), inputs**-0.5)
                self.down[f"{layer}_{name}"] = nn.Parameter(down)
                self.up[f"{layer}_{name}"] = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, layer: int, name: str, x: Tensor, output: Tensor, mask: Tensor | None = None) -> Tensor:
        """A projection's `output` for `x`, with this adapter's change wherever `mask` is 1."""
        low_rank = linear(x, self.down[f"{layer}_{name}"])
        if mask is not None:
            low_rank = low_rank * mask
        return output + linear(low_rank, self.up[f"{layer}_{name}"])

    @torch.no_grad()
    def merge_into(self, layer: int, name: str, linear: nn.Linear) -> None:
        up = self.up[f"{layer}_{name}"].cpu()
        down = self.down[f"{layer}_{name}"].cpu()
        linear.weight.data = linear.weight.float().addmm_(up, down)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for matrix in (*self.down.values(), *self.up.values()):
            digest.update(matrix.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()


@dataclass(frozen=True)
class PerRowLora:
    """Adapters that each act on some rows of a batch, and leave the others exactly as they were."""

    adapters: Sequence[LoraAdapter]
    rows: Tensor  # (R, adapters): 1 where the adapter acts on the row

    def __call__(self, layer: int, name: str, x: Tensor, output: Tensor) -> Tensor:
        for index, adapter in enumerate(self.adapters):
            output = adapter(layer, name, x, output, self.rows[:, index, None, None])
        return output

    def select(self, rows: Tensor) -> "PerRowLora":
        return PerRowLora(self.adapters, self.rows[rows])
