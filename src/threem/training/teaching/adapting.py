"""More examples from a few sentences: the model adapts them to many stock scenes.

Trained on 25 lines alone, it learns to say what it sees and add the shop's name, so the shop sells whatever is in the
photo. Trained on these, it learns to pick one of the owner's own lines and fit it to the photo.
"""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from threem import progress
from threem.batching import batches
from threem.text.notes import coverage, wrong_names
from threem.text.words import plain_words, repeats_a_trigram
from threem.writers.base import Draft
from threem.writers.local.prompted import PromptedWriter

SCENES = Path(__file__).parent / "scenes.txt"  # model-written, from everyday's training data
TRIES = 4  # lines for each scene
MAX_SHARE = 0.12  # of the scenes that one line may serve, where there are enough lines


def adapted_examples(
    writer: PromptedWriter, lines: Sequence[str], names: Sequence[str], count: int, seed: int
) -> list[tuple[str, str]]:
    """Up to `count` scenes, each with the line that adapts to it best. `names` must survive in it."""
    rng = random.Random(seed)
    scenes = SCENES.read_text(encoding="utf-8").splitlines()[:count]
    uses = Counter[str]()
    most_uses = max(MAX_SHARE, 2 / len(lines)) * len(scenes)
    examples = []
    done = 0
    for batch in batches(scenes, 16):
        unspent = [line for line in lines if uses[line] < most_uses] or list(lines)
        pairs = [(scene, line) for scene in batch for line in _lines_to_try(scene, unspent, rng)]
        drafts = dict(zip(pairs, writer.adapt(pairs), strict=True))
        for scene in batch:
            good = [pair for pair in pairs if pair[0] == scene and _is_good(drafts[pair], *pair, names)]
            if good:
                best = max(good, key=lambda pair: drafts[pair].logprob or 0.0)
                uses[best[1]] += 1
                examples.append((scene, drafts[best].text))
        done += len(batch)
        progress.report("Adapting the examples", done, len(scenes), "scene")
    return examples


def _lines_to_try(scene: str, lines: list[str], rng: random.Random) -> list[str]:
    """The one that shares most words with the scene, and others at random."""
    nearest, *others = sorted(rng.sample(lines, len(lines)), key=lambda line: -coverage(line, scene))
    return [nearest, *rng.sample(others, min(len(others), TRIES - 1))]


def _is_good(draft: Draft, scene: str, line: str, names: Sequence[str]) -> bool:
    """It is whole, keeps the names, and says something of the scene that the line did not."""
    own_names = ", ".join(name for name in names if name in line)
    about_the_scene = coverage(draft.text, scene) > coverage(line, scene)
    sound = not wrong_names(draft.text, own_names) and not repeats_a_trigram(plain_words(draft.text))
    return draft.finished and about_the_scene and sound
