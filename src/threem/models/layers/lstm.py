"""Small parts that the LSTM architectures share."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag


def to_fp32(x: Tensor) -> Tensor:
    """Out of the narrow precision of a matrix product."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def lstm(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM step from its summed gates (rows, 4 x hidden), in PyTorch's order. Gives (hidden, cell).

    Taking the gates, not the input, lets a caller project each part of the input only as often as it changes.
    """
    input_gate, forget_gate, new, show = to_fp32(gates).chunk(4, dim=-1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * new.tanh()
    return show.sigmoid() * cell.tanh(), cell


def weighted_sum(weights: Tensor, values: Tensor, photo: Tensor) -> Tensor:
    """Each row's `weights` (R, N) over its photo's `values` (P, N, F)."""
    if weights.device.type != "cpu":  # there, the gradient of the other way waits for the device at every step
        return (weights[:, None] @ values.index_select(0, photo))[:, 0]
    places = photo[:, None] * weights.shape[1] + torch.arange(weights.shape[1])  # read in place, and not copied
    return embedding_bag(places, values.flatten(0, 1), per_sample_weights=weights, mode="sum")


class FeatureLayer(nn.Module):
    """Image features through a linear layer, ReLU and dropout. `calibrate` puts any backbone on one scale."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, size: int, dropout: float, *, rectify: bool = True) -> None:
        super().__init__()
        self.activation = nn.ReLU() if rectify else nn.Identity()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))
        self.linear = nn.Linear(width, size)
        self.dropout = nn.Dropout(dropout)

    def calibrate(self, features: Tensor) -> None:
        self.centre = features.flatten(0, -2).mean(0)
        spread = (features - self.centre).std()
        if spread > 1e-6:
            self.scale = 1 / spread

    def forward(self, features: Tensor) -> Tensor:
        projected: Tensor = self.dropout(self.activation(self.linear((features - self.centre) * self.scale)))
        return projected
