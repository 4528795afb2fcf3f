"""Voiced styles beside an earlier release, as whole processes on photos that are in no cache."""

import itertools
import shutil
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import THREEM, Result, process

from threem.photos.names import photos_under
from threem.runtime import Runtime

RELEASE = "13cdc9e"  # threem 0.2, which wrote each voiced caption with its language model
VOICES = ("-s", "humorous", "-s", "romantic", "-s", "cheerful")


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    command = (*THREEM, "caption", "--device", runtime.device, "--precision", runtime.precision)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "photos")
        folder.mkdir()
        photos = [shutil.copy(path, folder) for path in itertools.islice(photos_under(args.photos), args.count)]
        source = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", scratch], input=source, check=True)
        earlier = {"PYTHONPATH": Path(scratch, "src")}
        for env in ({}, earlier):
            process(*command, photos[0], env=env)  # downloads the networks, and prepares their weights

        ours, theirs = (process(*command, folder, *VOICES, env=env) for env in ({}, earlier))
        yield Result(f"Three voices for each of {len(photos)} new photos", ours.seconds, "threem 0.2", theirs.seconds)
        yield Result("Its peak memory", ours.gigabytes, "threem 0.2", theirs.gigabytes, "GB")
        ours, theirs = (process(*command, photos[0], *VOICES, env=env) for env in ({}, earlier))
        yield Result("Three voices for one photo", ours.seconds, "threem 0.2", theirs.seconds)
        ours, theirs = (process(*command, folder, env=env) for env in ({}, earlier))
        yield Result(f"The default styles for the {len(photos)} photos", ours.seconds, "threem 0.2", theirs.seconds)
        yield Result("Its peak memory", ours.gigabytes, "threem 0.2", theirs.gigabytes, "GB")
