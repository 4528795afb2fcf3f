"""Sequence packing: all of a photo's captions follow one copy of the photo and its scene, and none sees another."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from threem.models.prompted.network import PromptedModel
from threem.text.vocabulary import END

IGNORED = -100  # the target of a position that has no loss


@dataclass(frozen=True)
class Branch:
    """One caption, after the scene."""

    prompt: list[int]
    caption: list[int]
    imitate: bool = True  # False: it is only an example for the reward head
    postable: bool | None = None  # the reward head's target


@dataclass(frozen=True)
class Pack:
    opening: np.ndarray | list[int]  # a photo's image tokens, or the text that stands in its place
    scene: list[int]
    branches: tuple[Branch, ...] = ()
    learn_scene: bool = True

    def __len__(self) -> int:
        return len(self.opening) + len(self.scene) + sum(len(one.prompt + one.caption) + 1 for one in self.branches)


@dataclass(frozen=True)
class Packed:
    """A pack as tensors, with an entry for each of its T tokens."""

    inputs: Tensor  # (T, width)
    positions: Tensor
    targets: Tensor
    labels: Tensor  # the reward head's targets, at the last token of a caption; NaN elsewhere
    in_caption: Tensor  # the tokens that a taught voice acts on
    visible: Tensor  # (T, T)


def as_tensors(pack: Pack, model: PromptedModel) -> Packed:
    if isinstance(pack.opening, np.ndarray):
        opening = model.embed_photo(torch.from_numpy(pack.opening))
    else:
        opening = model.language.embed(pack.opening)
    tokens = [model.prompts.colon, *pack.scene]
    trunk = len(opening) + len(tokens)
    targets = [IGNORED] * len(opening) + ([*pack.scene, END] if pack.learn_scene else [IGNORED] * len(tokens))
    positions = list(range(trunk))
    segments = [0] * trunk
    in_caption = [False] * trunk
    labels = [torch.nan] * trunk
    for number, branch in enumerate(pack.branches, 1):
        own = [*branch.prompt, model.prompts.colon, *branch.caption]
        learned = [*branch.caption, END] if branch.imitate else []
        tokens += own
        targets += [IGNORED] * (len(own) - len(learned)) + learned
        positions += range(trunk, trunk + len(own))
        segments += [number] * len(own)
        in_caption += [False] * len(branch.prompt) + [True] * (len(branch.caption) + 1)
        labels += [torch.nan] * (len(own) - 1) + [torch.nan if branch.postable is None else float(branch.postable)]
    device = opening.device
    segment = torch.tensor(segments, device=device)
    return Packed(
        inputs=torch.cat([opening, model.language.embed(tokens)]),
        positions=torch.tensor(positions, device=device),
        targets=torch.tensor(targets, device=device),
        labels=torch.tensor(labels, device=device),
        in_caption=torch.tensor(in_caption, device=device),
        visible=((segment == segment[:, None]) | (segment == 0)).tril(),
    )
