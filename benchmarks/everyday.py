"""`everyday` beside `flickrstyle-vlm`, each at its defaults, as whole processes on photos that are in no cache."""

import itertools
from argparse import Namespace
from collections.abc import Iterator

from harness import THREEM, Result, process

from threem.photos.names import photos_under
from threem.runtime import Runtime


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    photos = list(itertools.islice(photos_under(args.photos), args.count))
    command = (*THREEM, "caption", "--device", runtime.device, "--precision", runtime.precision, "--model")
    models = ("everyday", "flickrstyle-vlm")
    for model in models:
        process(*command, model, photos[0])  # downloads the base, and fills the disk cache
    new, old = (process(*command, model, *photos) for model in models)
    work = f"`everyday`: three styles for each of {len(photos)} new photos"
    yield Result(work, new.seconds, models[1], old.seconds, ratio=f"{new.seconds / old.seconds:.1f}x as long")
    yield Result("Its peak memory", new.gigabytes, models[1], old.gigabytes, "GB", " ")
