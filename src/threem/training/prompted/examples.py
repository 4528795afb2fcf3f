"""Written captions, and readers' labels of the model's own, as the steps of one epoch."""

import random
from collections.abc import Mapping, Sequence

import numpy as np

from threem.config import Record
from threem.models.prompted.prompts import STYLES, Prompts
from threem.store.manifest import PLAIN_STYLES
from threem.training.prompted.packing import Branch, Pack

STEP_TOKENS = 560  # a step takes packs until it has this many
SHORT = 6  # words. So short a caption always has its length in its prompt
LENGTH_SHARE = 0.08  # and so do this many of the others
GOOD_SHARE = 0.15  # of the written captions are good examples for the reward head
MISMATCH_SHARE = 0.5  # of the scenes get a bad example for the reward head
GUESS_SHARE = 0.15  # of the scenes are also learned the other way round, from one of their captions


class Written(Record):
    style: str
    caption: str
    note: str = ""
    adapted_from: str = ""  # another photo's caption, which this one follows
    postable: bool | None = None  # a reader's label, where the model itself wrote the caption


class Example(Record):
    """A photo, or a scene that has none, with its captions."""

    image: str | None = None
    scene: str
    captions: tuple[Written, ...] = ()


def make_steps(
    examples: Sequence[Example], image_tokens: Mapping[str, np.ndarray], prompts: Prompts, seed: int
) -> list[list[Pack]]:
    rng = random.Random(seed)
    packs = []
    for example in examples:
        scene = prompts.encode(example.scene)
        branches = [_branch(written, prompts, rng) for written in example.captions]
        if voiced := _voiced(example):
            if rng.random() < MISMATCH_SHARE:
                branches += _mismatches(voiced, _voiced(rng.choice(examples)), prompts, rng)
            if rng.random() < GUESS_SHARE:
                packs.append(Pack(prompts.guess_scene(rng.choice(voiced).caption), scene))
        opening = image_tokens[example.image] if example.image else prompts.no_photo
        packs.append(Pack(opening, scene, tuple(branches), learn_scene=bool(example.image)))
    rng.shuffle(packs)
    steps: list[list[Pack]] = [[]]
    for pack in packs:
        if sum(map(len, steps[-1])) >= STEP_TOKENS:
            steps.append([])
        steps[-1].append(pack)
    return steps


def _voiced(example: Example) -> list[Written]:
    written = [one for one in example.captions if one.postable is None and not one.adapted_from]
    return [one for one in written if one.style not in PLAIN_STYLES]


def _branch(written: Written, prompts: Prompts, rng: random.Random) -> Branch:
    caption = prompts.encode(written.caption)
    if written.adapted_from:
        return Branch(prompts.adapt(written.adapted_from), caption)
    if written.postable is not None:
        return Branch(prompts.request(written.style, written.note), caption, written.postable, written.postable)
    words = len(written.caption.split())
    always_short = written.style in ("title", "keywords")
    states_length = (words <= SHORT and not always_short) or rng.random() < LENGTH_SHARE
    prompt = prompts.request(written.style, written.note, words if states_length else None)
    return Branch(prompt, caption, postable=True if rng.random() < GOOD_SHARE else None)


def _mismatches(own: list[Written], others: list[Written], prompts: Prompts, rng: random.Random) -> list[Branch]:
    """A bad example for the reward head that needs no reader: another scene's caption, or another voice's."""
    first = rng.choice(own)
    described = [one for one in others if one.style not in STYLES and one.style != first.style]
    if described and rng.random() < 0.5:
        voice = rng.choice(described).style
        caption = first
    elif others and others != own:
        caption = rng.choice(others)
        voice = caption.style
    else:
        return []
    return [Branch(prompts.request(voice, caption.note), prompts.encode(caption.caption), False, False)]
