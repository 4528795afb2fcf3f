"""A generated data set whose right caption needs the image features (colour), dense captions (animal) and style."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

COLOURS = {"red": (220, 30, 30), "green": (30, 180, 60), "blue": (30, 60, 220), "yellow": (240, 220, 40)}
ANIMALS = ["dog", "cat", "horse"]
VOICES = {"pirate": "Ahoy, a {} {} on deck!", "butler": "Madam, the {} {} has arrived."}
WITH_FACTUAL = VOICES | {"factual": "A {} {} is standing here."}
TINY = {
    "word_size": 32,
    "style_size": 16,
    "feature_size": 32,
    "hidden_size": 48,
    "attention_size": 16,
    "model.dropout": 0.05,
    "learning_rate": 0.008,
    "label_smoothing": 0,
    "min_steps": 12,
}


@dataclass
class Toy:
    folder: Path
    truth: dict

    @property
    def table(self):
        return self.folder / "captions.csv"

    @property
    def elsewhere(self):
        return {"features": self.folder / "features", "dense_captions": self.folder / "dense.json"}

    @property
    def flags(self):
        return ["--features", self.folder / "features", "--dense-captions", self.folder / "dense.json"]


def make_toy(folder, photos=80, voices=VOICES):
    random, truth, dense = np.random.default_rng(0), {}, {}
    (folder / "features").mkdir(parents=True)
    for index in range(photos):
        name, colour, animal = f"p{index}", list(COLOURS)[index % 4], ANIMALS[index % 3]
        grid = random.normal(0, 0.1, (2, 2, 8)).astype(np.float32)
        grid[..., index % 4] += 1
        np.save(folder / "features" / f"{name}.npy", grid.mean((0, 1)))
        np.savez(folder / "features" / f"{name}.npz", feat=grid)
        pixels = np.clip(np.array(COLOURS[colour]) + random.normal(0, 8, (48, 48, 3)), 0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{name}.jpg")
        dense[name] = {"captions": [f"a {animal}", f"the {animal} on deck", "a deck", animal, f"the {animal}"]}
        truth |= {(f"{name}.jpg", style): form.format(colour, animal) for style, form in voices.items()}
    (folder / "dense.json").write_text(json.dumps(dense))
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "style", "caption"), *((*key, text) for key, text in truth.items())])
    return Toy(folder, truth)


def set_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]
