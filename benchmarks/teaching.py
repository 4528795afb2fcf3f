"""`threem teach` beside captioning the same photos, as whole processes that start with no cache."""

import csv
import itertools
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import THREEM, Result, process

from threem.photos.names import photos_under
from threem.runtime import Runtime

EXAMPLES = 200
PARTS = (
    ("Two happy dogs", "A little girl in a red coat", "A man with a backpack"),
    ("running along the beach at sunset", "playing in the tall grass", "climbing up a steep rock"),
    ("dreaming of home.", "enjoying the day with friends."),
)


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, table = Path(scratch, "photos"), Path(scratch, "examples.csv")
        folder.mkdir()
        photos = [shutil.copy(path, folder) for path in itertools.islice(photos_under(args.photos), EXAMPLES)]
        captions = itertools.cycle(map(" ".join, itertools.product(*PARTS)))  # as long as FlickrStyle's
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([("image", "caption"), *zip(photos, captions, strict=False)])
        flags = ("--device", runtime.device, "--precision", runtime.precision, "-m", args.model)
        captioning = process(*THREEM, "caption", folder, *flags)
        teaching = process(*THREEM, "teach", table, "--style", "mine", "-o", Path(scratch, "model"), *flags)
    work, share = f"Teaching a voice from {len(photos)} new photos", teaching.seconds / captioning.seconds
    yield Result(work, teaching.seconds, "captioning them", captioning.seconds, ratio=f"{share:.1f}x as long")
    yield Result("Its peak memory", teaching.gigabytes, "captioning", captioning.gigabytes, "GB", " ")
