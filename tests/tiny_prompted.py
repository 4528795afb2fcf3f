"""A prompted model on the tiny base, trained in seconds on the toy photos."""

import torch
from toy import COLOURS

from threem.config import Adapter, Config
from threem.features.extractor import Extractor
from threem.models.prompted.prompts import Prompts
from threem.pretrained.smolvlm import open_smolvlm
from threem.runtime import Runtime
from threem.store.manifest import Manifest, Provenance, Style
from threem.store.saved import Model
from threem.text.vocabulary import Habit
from threem.training.checkpoint import Checkpoint
from threem.training.prompted.examples import Example, Written, make_steps
from threem.training.prompted.loop import fit

SCENE = "A {} dog is standing here."
SAID = {"humorous": "Ahoy, a {} dog is here on deck!", "romantic": "Madam, the {} dog has arrived on deck."}
STYLES = ("factual", *SAID)


def untrained(base):
    features = {"backbone": "describer", "describer": base}
    config = Config.checked(
        {
            "arch": "prompted",
            "features": features,
            "text": {"max_words": 12},
            "model": {"use_text": False, "rank": 16},
            "training": {"epochs": 1, "learning_rate": 0.01, "weight_decay": 0},
            "decoding": {"beam": 3, "candidates": 4, "temperature": 0.7},
        }
    )
    describer = open_smolvlm(config.features)
    manifest = Manifest(
        config=config.but(features=config.features.but(describer_revision=describer.revision)),
        styles=[Style(name=name, captions=8, habit=Habit(capital=True, full_stop=True)) for name in STYLES],
        adapters=[Adapter(styles=STYLES, rank=16, shared=True)],
        pooled_width=describer.width,
        grid_width=describer.width,
        trained_on=Provenance(data="toy", format="table", photos=8, captions=16, fingerprint=""),
    )
    torch.manual_seed(0)
    return Model.untrained(manifest, describer.subwords)


def toy_steps(model, photos, epochs):
    names = [f"p{index}.jpg" for index in range(8)]
    features = Extractor(model.manifest.config, Runtime.choose("cpu", "fp32")).extract(
        [photos / name for name in names]
    )
    tokens = {name: one.grid for name, one in zip(names, features, strict=True)}
    examples = [
        Example(
            image=name,
            scene=SCENE.format(colour),
            captions=[Written(style=style, caption=form.format(colour)) for style, form in SAID.items()],
        )
        for name, colour in zip(names, [*COLOURS] * 2, strict=True)
    ]
    prompts = Prompts(open_smolvlm(model.manifest.config.features))
    return [step for seed in range(epochs) for step in make_steps(examples, tokens, prompts, seed)]


def make_prompted(base, photos, output, epochs=80):
    model, runtime, checkpoint = untrained(base), Runtime.choose("cpu", "fp32"), Checkpoint(output)
    steps = toy_steps(model, photos, epochs)
    model.network.prepare(runtime, training=True)
    checkpoint.claim(model.manifest.config.flat(), overwrite=False)
    fit(model, [steps], checkpoint, runtime)
    return output
