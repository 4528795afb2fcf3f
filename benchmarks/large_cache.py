"""The feature cache at ten times the size."""

import os
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Result, Usage, process
from reading import compared, write_rows

from threem.features.extractor import Extractor
from threem.photos.loading import photo_digest
from threem.presets import make_config
from threem.runtime import Runtime

ENTRIES, STEPS = 200_000, 20
OPEN = """
import sys
from threem.data import read_data
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.presets import make_config
from threem.runtime import Runtime

data, config = read_data(sys.argv[1]), make_config("updown")
DatasetFeatures(data, data.rows, config, Runtime.choose("cpu", "fp32"), PrecomputedFeatures()).prepare()
"""
TRAIN = f"""
import sys, threem
from threem.training.trainer import StageTrainer

update = StageTrainer.update
StageTrainer.update = lambda *given: update(*given) if given[-1] < {STEPS} else sys.exit()
threem.train(sys.argv[1], sys.argv[2], arch="updown", device="cpu", precision="fp32")
"""


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    (open_small, train_small), (open_large, train_large) = (caching(count) for count in (ENTRIES // 10, ENTRIES))
    yield from compared(f"Opening a data set with {ENTRIES:,} cached photos, start-up included", open_large, open_small)
    yield compared(f"The first {STEPS} training steps on them", train_large, train_small)[1]


def caching(count: int) -> tuple[Usage, Usage]:
    """The entries have ResNet-50's real size, 40 GB for 200,000. They are hard links, so they take little disk."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, env = Path(scratch), {"THREEM_CACHE": f"{scratch}/cache"}
        write_rows(table := folder / "captions.csv", count)
        (folder / "photos").mkdir()
        before = dict(os.environ)
        os.environ.update(env)
        cache = Extractor(make_config("updown"), Runtime.choose("cpu", "fp32"))._visual
        os.environ.clear()
        os.environ.update(before)
        for at in range(count):
            (folder / "photos" / f"{at:032x}.jpg").write_text(str(at))  # never decoded, since it is cached
            entry = Path(cache._path(digest := photo_digest(str(at).encode())))
            if at % 1000 == 0:
                grid, original = np.random.default_rng(at).random((49, 2048)).astype(np.float16), entry
                cache.put(digest, {"grid": grid, "pooled": grid.mean(0)})
            else:
                entry.parent.mkdir(exist_ok=True)
                entry.hardlink_to(original)
        time.sleep(3)  # a hash is remembered only once its file has settled
        opening = [process(sys.executable, "-c", OPEN, table, env=env) for _ in range(2)][-1]
        return opening, process(sys.executable, "-c", TRAIN, table, folder / "model", env=env)
