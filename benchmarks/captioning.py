"""A model at its defaults beside other runtimes of its base, as whole processes on photos that are in no cache."""

import itertools
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import torch
from harness import THREEM, Result, process

from threem.photos.names import photos_under
from threem.pretrained.smolvlm import SmolVLM, open_smolvlm
from threem.runtime import Runtime
from threem.writers.sources import find_source

SMALLER = "flickrstyle-vlm"  # on a base of half the size


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    manifest = find_source(args.model).manifest
    if manifest is None:
        sys.exit(f"{args.model} is not one model of threem's own.")
    base = open_smolvlm(manifest.config.features)
    command = (*THREEM, "caption", "--device", runtime.device, "--precision", runtime.precision, "--model")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "photos")
        folder.mkdir()
        photos = [shutil.copy(path, folder) for path in itertools.islice(photos_under(args.photos), args.count)]
        for model in (args.model, SMALLER):
            process(*command, model, photos[0])  # downloads the base, and prepares its weights

        ours = process(*command, args.model, folder)
        dtype = str(runtime.dtype).removeprefix("torch.")
        script = Path(__file__).with_name("stock_smolvlm.py")
        stock = process(sys.executable, script, base.name, folder, runtime.device, dtype)
        work = f"`{args.model}`: three styles for each of {len(photos)} new photos"
        yield Result(work, ours.seconds, "its base in stock transformers", stock.seconds)
        yield Result("Its peak memory", ours.gigabytes, "stock", stock.gigabytes, "GB")
        if args.model != SMALLER:
            yield Result("The same photos", ours.seconds, f"`{SMALLER}`", process(*command, SMALLER, folder).seconds)
        if shutil.which("llama-server"):
            seconds = in_llama_cpp(base, folder, Path(scratch))
            yield Result("The same photos", ours.seconds, "its base in llama.cpp, with 8-bit weights", seconds)


def in_llama_cpp(base: SmolVLM, folder: Path, scratch: Path) -> float:
    from as_gguf import write_language, write_tower

    language, tower = scratch / "language.gguf", scratch / "tower.gguf"
    write_language(base, language)
    write_tower(base, tower)
    script = Path(__file__).with_name("llama_cpp.py")
    return process(sys.executable, script, folder, language, tower, torch.get_num_threads()).seconds
