"""Low-rank adapters of the language model, and the styles that each one speaks."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from threem.errors import SetupError
from threem.vision.llama import PROJECTIONS, Llama


class LowRank(nn.Module):
    """For each projection of each layer, a change `up @ down` to its weight. It starts at zero."""

    def __init__(self, shapes: dict[str, tuple[int, int]], layers: int, rank: int, styles: int, width: int) -> None:
        super().__init__()
        self.styles = nn.Parameter(torch.zeros(styles, width))  # each is added to one token of the prompt
        self.down, self.up = nn.ParameterDict(), nn.ParameterDict()
        for layer in range(layers):
            for name, (outputs, inputs) in shapes.items():
                down = torch.empty(rank, inputs)
                if not down.is_meta:  # as in loading, where arithmetic would cost a slow import
                    down.uniform_(-(inputs**-0.5), inputs**-0.5)
                self.down[f"{layer}_{name}"] = nn.Parameter(down)
                self.up[f"{layer}_{name}"] = nn.Parameter(torch.zeros(outputs, rank))

    @torch.no_grad()
    def merge_into(self, language: Llama, dtype: torch.dtype) -> None:
        for key, layer in _projections(language):
            layer.weight.data = torch.addmm(layer.weight.float(), self.up[key].cpu(), self.down[key].cpu()).to(dtype)

    def train_inside(self, language: Llama) -> None:
        """Wrap the projections in peft's LoRA layers, whose weights are these."""
        from peft import LoraConfig, inject_adapter_in_model

        rank = len(next(iter(self.down.values())))
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=list(PROJECTIONS)), language)
        for key, layer in _projections(language):
            lora_a, lora_b = (layer.get_submodule(f"lora_{half}.default") for half in "AB")
            lora_a.weight, lora_b.weight = self.down[key], self.up[key]


def check_peft() -> None:
    if importlib.util.find_spec("peft") is None:
        raise SetupError(
            'Training a vlm needs the extra "finetune": run pip install ".[finetune]" in threem\'s folder.'
        )


def _projections(language: Llama) -> list[tuple[str, nn.Linear]]:
    return [(f"{at}_{name}", getattr(layer, name)) for at, layer in enumerate(language.layers) for name in PROJECTIONS]


@dataclass(frozen=True)
class Voices:
    """Adapters that each act on some rows of a batch, and leave the others exactly as they were."""

    adapters: Sequence[LowRank]
    rows: Tensor  # (R, adapters): 1 where the row is that adapter's

    def __call__(self, layer: int, name: str, given: Tensor, output: Tensor) -> Tensor:
        for at, adapter in enumerate(self.adapters):
            low = linear(given, adapter.down[f"{layer}_{name}"]) * self.rows[:, at, None, None]
            output = output + linear(low, adapter.up[f"{layer}_{name}"])
        return output

    def select(self, rows: Tensor) -> "Voices":
        return Voices(self.adapters, self.rows[rows])
