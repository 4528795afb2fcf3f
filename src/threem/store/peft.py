"""A model's shared LoRA adapter, in the layout that peft and transformers load."""

import json
from pathlib import Path

import safetensors.torch
from torch import Tensor

from threem.errors import ModelError
from threem.files import check_writable, write_file
from threem.models.adapted import AdaptedNetwork
from threem.pretrained.llama import FUSED
from threem.store.saved import Model

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
STYLE_VECTORS = "style_vectors.safetensors"
LAYERS = "model.text_model.layers"


def export_peft(model: Model, folder: Path, overwrite: bool) -> list[str]:
    """Gives the taught styles that are left out. They act on a caption's tokens alone, which peft cannot express."""
    network = model.network
    adapter = network.shared_adapter if isinstance(network, AdaptedNetwork) else None
    if adapter is None or not isinstance(network, AdaptedNetwork):
        raise ModelError("This model has no LoRA adapter for its whole base to export. everyday has one.")
    for name in (CONFIG, WEIGHTS, STYLE_VECTORS):
        check_writable(folder / name, overwrite)
    sizes = network.base.projection_widths()
    tensors: dict[str, Tensor] = {}
    for key, up in adapter.up.items():
        layer, _, fused = key.partition("_")
        parts = FUSED[fused]
        for part, own in zip(parts, up.split([sizes[part] for part in parts]), strict=True):
            module = f"base_model.model.{LAYERS}.{layer}.{part}_proj"
            tensors[f"{module}.lora_A.weight"] = adapter.down[key].detach().clone()  # fused projections share it
            tensors[f"{module}.lora_B.weight"] = own.detach().clone()
    first, *taught = model.manifest.adapters
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": model.manifest.config.features.describer,
        "r": first.rank,
        "lora_alpha": first.rank,  # a scale of 1
        "target_modules": rf"{LAYERS}\.\d+\..*_proj",
        "inference_mode": True,
    }
    write_file(folder / WEIGHTS, safetensors.torch.save(tensors))
    if len(adapter.styles):
        vectors = {name: vector.detach().clone() for name, vector in zip(first.styles, adapter.styles, strict=False)}
        write_file(folder / STYLE_VECTORS, safetensors.torch.save(vectors))
    write_file(folder / CONFIG, json.dumps(config, indent=1) + "\n")
    return [style for one in taught for style in one.styles]
