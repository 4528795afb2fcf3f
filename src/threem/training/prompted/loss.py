"""One forward pass over some packs, and its two losses."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, scaled_dot_product_attention

from threem.models.prompted.network import PromptedModel
from threem.training.prompted.packing import IGNORED, Pack, Packed, as_tensors


def losses(model: PromptedModel, packs: Sequence[Pack]) -> tuple[Tensor, Tensor]:
    """The cross-entropy of each token to imitate, and that of each label for the reward head."""
    packed = [as_tensors(pack, model) for pack in packs]
    hidden = hidden_states(model, packed)
    targets = torch.cat([one.targets for one in packed])
    labels = torch.cat([one.labels for one in packed])
    learned = targets != IGNORED
    labelled = ~labels.isnan()
    words = cross_entropy(model.language.head(hidden[learned]).float(), targets[learned], reduction="none")
    rewards = binary_cross_entropy_with_logits(model.reward(hidden[labelled]), labels[labelled], reduction="none")
    return words, rewards


def hidden_states(model: PromptedModel, packed: Sequence[Packed]) -> Tensor:
    """(tokens, width). The packs share every matrix product, and each has its own attention."""
    sizes = [len(one.inputs) for one in packed]
    in_caption = torch.cat([one.in_caption for one in packed])[:, None]
    # A voice that is refined keeps its earlier adapters. The shared one is part of the language model already.
    newest = model.spec.adapters[-1]
    taught = [
        model.adapter(index)
        for index, adapter in enumerate(model.spec.adapters)
        if not adapter.shared and adapter.styles == newest.styles
    ]

    def attend(_: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        queries = queries.reshape(1, model.language.heads, sum(sizes), -1)
        parts = zip(queries.split(sizes, 2), keys.split(sizes, 2), values.split(sizes, 2), packed, strict=True)
        return torch.cat(
            [scaled_dot_product_attention(q, k, v, one.visible, enable_gqa=True) for q, k, v, one in parts], 2
        )

    def lora(layer: int, name: str, x: Tensor, output: Tensor) -> Tensor:
        for adapter in taught:
            output = adapter(layer, name, x, output, in_caption)
        return output

    inputs = torch.cat([one.inputs for one in packed])
    positions = torch.cat([one.positions for one in packed])
    hidden: Tensor = model.language(inputs[None], positions[None], attend, lora)
    return hidden[0]
