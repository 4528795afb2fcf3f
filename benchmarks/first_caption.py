"""How long one photo waits for its captions in every default style."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from itertools import count

from harness import THREEM, Result, process, timed

from threem.captioner import Captioner
from threem.features.cache import MemoryCache
from threem.photos.names import photos_under
from threem.runtime import Runtime
from threem.writers.sources import find_source


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    photo = next(iter(photos_under(args.photos)))
    command = (*THREEM, "caption", photo, "--device", runtime.device, "--precision", runtime.precision)
    command += ("--model", args.model)
    process(*command)  # downloads the base, and fills the disk cache
    floor = process(sys.executable, "-c", "import torch").seconds
    with tempfile.TemporaryDirectory() as cache:
        for work in ("One photo, cold: a new process and a new photo", "The same, with its features cached"):
            seconds = process(*command, env={"THREEM_CACHE": cache}).seconds
            yield Result(work, seconds, "importing PyTorch", floor, ratio=f"{seconds / floor:.1f}x as long")

    writer = find_source(args.model).load(str(runtime.device), runtime.precision, MemoryCache().cache)
    captioner, turns = Captioner(writer), count()

    def caption() -> None:
        """Bytes after a photo's end make it a new one."""
        list(captioner.caption_many(photo.read_bytes() + bytes([next(turns)])))

    yield Result("One photo, warm: a loaded model and a new photo", timed(caption, 3))
