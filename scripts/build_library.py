"""Check everyday's library of lines, and rebuild what is derived from it. Run it after you change a scene.

It embeds the scenes that are new, and fits the classifier again on the labels in data/everyday/scene-labels.jsonl.gz.
Mending a line needs neither. With --photos, it first embeds the labelled photos again.
"""

import argparse
import gzip
import json
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from threem.cli.console import console
from threem.files import write_file
from threem.lines.checks import faults_of
from threem.lines.classifier import MOST_BIAS, Classifier
from threem.lines.library import FOLDER, Library
from threem.lines.matching import EMBEDDINGS, SceneMatcher, stored_embeddings, write_embeddings
from threem.photos.loading import load_photo
from threem.pretrained import siglip
from threem.runtime import Runtime

DATA = Path(__file__).parents[1] / "data" / "everyday"
LABELS = DATA / "scene-labels.jsonl.gz"
PHOTO_EMBEDDINGS = DATA / "scene-photos.safetensors"
PROMPTS = ("{}", "this is a photo of {}.")
HIDDEN, RANK = 16, 160
WEIGHT_DECAY, BILINEAR_DECAY = 1.5e-4, 1.5e-5  # chosen by cross-validation, by photo and by subject


def embed_scenes(library: Library) -> None:
    names = [scene.name for scene in library.visible]
    known = stored_embeddings(FOLDER) if (FOLDER / EMBEDDINGS).exists() else {}
    if set(known) == set(names):
        return
    if new := [name for name in names if name not in known]:
        each = siglip.embed_texts([prompt.format(name) for name in new for prompt in PROMPTS])
        known |= dict(zip(new, each.reshape(len(new), len(PROMPTS), -1).mean(1), strict=True))
    write_embeddings(FOLDER, {name: known[name] for name in names})


def embed_photos(folder: Path, images: list[str]) -> None:
    runtime = Runtime.choose()
    tower = siglip.load_image_tower(runtime)
    embeddings = {name: siglip.embed_images(tower, [load_photo(folder / name)], runtime)[0] for name in images}
    write_file(
        PHOTO_EMBEDDINGS, safetensors.numpy.save({name: one.astype(np.float16) for name, one in embeddings.items()})
    )


def fit_classifier(library: Library, labels: list[dict]) -> Classifier:
    """On each labelled pair whose scene is still near its photo."""
    stored = safetensors.numpy.load_file(PHOTO_EMBEDDINGS)
    photos = np.stack([stored[row["image"]] for row in labels]).astype(np.float32)
    evidence, directions, answers, owners = labelled_pairs(SceneMatcher(library), photos, labels)
    looks = normalize(torch.from_numpy(photos - photos.mean(0)))

    torch.manual_seed(0)
    width = photos.shape[1]
    hidden, output = nn.Linear(evidence.shape[1], HIDDEN), nn.Linear(HIDDEN, 1)
    scene_weights, bilinear = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(width, width))
    parameters = [*hidden.parameters(), *output.parameters(), scene_weights, bilinear]
    optimiser = torch.optim.LBFGS(parameters, max_iter=200, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logits = output(hidden(evidence).tanh())[:, 0] + (directions @ scene_weights).clamp(-MOST_BIAS, MOST_BIAS)
        logits += ((looks @ bilinear)[owners] * directions).sum(1)
        total = binary_cross_entropy_with_logits(logits, answers) + BILINEAR_DECAY * bilinear.square().sum()
        total += WEIGHT_DECAY * sum(one.square().sum() for one in (hidden.weight, output.weight, scene_weights))
        total.backward()
        return total

    optimiser.step(loss)
    left, strengths, right = np.linalg.svd(bilinear.numpy(force=True))
    tensors = (hidden.weight.T, hidden.bias, output.weight[0], output.bias, scene_weights)
    factors = left[:, :RANK] * strengths[:RANK], right[:RANK].T
    return Classifier(*(one.numpy(force=True) for one in tensors), photos.mean(0), *factors)


def labelled_pairs(matcher: SceneMatcher, photos: np.ndarray, labels: list[dict]) -> list[torch.Tensor]:
    """For each: the evidence, the scene's direction, whether the scene fits, and the number of the photo."""
    evidence, directions, answers, owners = [], [], [], []
    for number, (photo, row) in enumerate(zip(photos, labels, strict=True)):
        near = matcher.near(matcher.embeddings @ photo)
        names = [matcher.scenes[at].name for at in near]
        labelled = [name in row["fits"] or name in row["does not"] for name in names]
        evidence.append(matcher.evidence(photo, near)[labelled])
        directions.append(matcher.directions(near)[labelled])
        answers.append(np.array([name in row["fits"] for name in names])[labelled])
        owners += [number] * sum(labelled)
    parts = [torch.from_numpy(np.concatenate(part)).float() for part in (evidence, directions, answers)]
    return [*parts, torch.tensor(owners)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="the folder of the photos that the model's credits list")
    args = parser.parse_args()

    library = Library(FOLDER)
    if faults := list(faults_of(library)):
        sys.exit("\n".join(faults))
    embed_scenes(library)
    labels = [json.loads(line) for line in gzip.decompress(LABELS.read_bytes()).splitlines()]
    if args.photos:
        embed_photos(args.photos, [row["image"] for row in labels])
    fit_classifier(library, labels).save(FOLDER)
    lines = sum(len(scene.lines(voice)) for scene in library.scenes.values() for voice in scene.voices)
    print(f"{len(library.scenes):,} scenes and {lines:,} lines")


if __name__ == "__main__":
    with console(quiet=False):
        main()
