"""Visual features from a timm network: a mean-pooled vector and a grid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from threem.config import DESCRIBER, FeatureConfig
from threem.errors import ConfigError, suggest
from threem.photos.loading import square_pixels
from threem.pretrained.hub import fetch
from threem.runtime import Runtime

WEIGHTS = "model.safetensors"


def pin_backbone(config: FeatureConfig) -> FeatureConfig:
    """Fill in the revision and the preprocessing that the backbone was trained with."""
    if config.backbone_revision and config.image_size and config.mean and config.std:
        return config
    card = _card(config)
    return config.but(
        backbone_revision=_weights(config).parent.name,
        image_size=config.image_size or card.input_size[-1],
        mean=config.mean or card.mean,
        std=config.std or card.std,
    )


class Backbone:
    def __init__(self, config: FeatureConfig, runtime: Runtime) -> None:
        import timm  # takes seconds; cached photos never need it

        assert config.image_size, "the settings are pinned first"
        self.side = config.image_size
        self.grid = config.grid
        self.runtime = runtime
        self.mean = torch.tensor(config.mean)[:, None, None]
        self.std = torch.tensor(config.std)[:, None, None]
        size = {"img_size": self.side} if _card(config).fixed_input_size else {}
        weights = {"file": str(_weights(config)), "custom_load": False}
        network = timm.create_model(config.backbone, pretrained=True, pretrained_cfg_overlay=weights, **size)
        self.network = network.eval().to(runtime.device, runtime.dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def see(self, images: Sequence[Image.Image]) -> list[dict[str, np.ndarray]]:
        pixels = torch.from_numpy(np.stack([square_pixels(one, self.side, Image.Resampling.BICUBIC) for one in images]))
        pixels = ((pixels - self.mean) / self.std).to(self.runtime.device, self.runtime.dtype)
        features = self.network.forward_features(pixels.contiguous(memory_format=torch.channels_last))
        maps = as_maps(features, self.network).float().cpu()  # (photos, width, rows, columns)
        grid = adaptive_avg_pool2d(maps, min(self.grid, maps.shape[2])).flatten(2).transpose(1, 2)
        pairs = zip(maps.mean((2, 3)).half().numpy(), grid.half().numpy(), strict=True)
        return [{"pooled": pooled, "grid": cells} for pooled, cells in pairs]


def as_maps(features: Tensor | list[Tensor], network: Any) -> Tensor:
    """Convolutional, windowed and plain transformer networks each lay their last features out differently."""
    if not isinstance(features, Tensor) or (features.ndim == 3 and features.shape[1] < 4):
        raise ConfigError(f"A {type(network).__name__} ends in no single grid of features. Choose another backbone.")
    if features.ndim == 2:
        return features[:, :, None, None]
    if features.ndim == 3:  # (photos, class and register tokens + patches, width)
        side = int(features.shape[1] ** 0.5)
        return features[:, -side * side :].transpose(1, 2).reshape(len(features), -1, side, side)
    channels_last = getattr(network, "output_fmt", "") == "NHWC" or features.shape[2] != features.shape[3]
    return features.permute(0, 3, 1, 2) if channels_last else features


def _card(config: FeatureConfig) -> Any:
    import timm

    try:
        card = timm.get_pretrained_cfg(config.backbone)
    except RuntimeError:
        card = None
    if card is None or not card.hf_hub_id:
        known = [DESCRIBER, *timm.list_pretrained()]
        raise ConfigError(f"timm has no weights for {config.backbone!r}. {suggest(str(config.backbone), known)}")
    return card


def _weights(config: FeatureConfig) -> Path:
    return fetch(_card(config).hf_hub_id, [WEIGHTS], config.backbone_revision) / WEIGHTS
