"""A model beside other runtimes of SmolVLM-256M, as whole processes on photos that are in no cache."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import torch
from harness import THREEM, Result, process

from threem.config import FeatureConfig
from threem.photos.names import photos_under
from threem.pretrained.smolvlm import open_smolvlm
from threem.runtime import Runtime

FEW = 8  # photos for llama.cpp, which takes far longer


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "photos")).mkdir()
        photos = [shutil.copy(path, folder) for path in list(photos_under(args.photos))[: args.count]]
        ours = (*THREEM, "caption", "--device", runtime.device, "--precision", runtime.precision)
        ours += ("--model", args.model)
        process(*ours, photos[0])  # downloads the base, and fills the disk cache for both sides

        greedy = process(*ours, folder, "--beam", 1, "--strength", 1)
        dtype = str(runtime.dtype).removeprefix("torch.")
        stock = process(sys.executable, Path(__file__).with_name("stock_smolvlm.py"), folder, runtime.device, dtype)
        work = f"Three styles for each of {len(photos)} new photos"
        yield Result(f"{work}, greedy at strength 1", greedy.seconds, "stock SmolVLM in transformers", stock.seconds)
        if shutil.which("llama-server"):
            (few := Path(scratch, "few")).mkdir()
            count = len([shutil.copy(path, few) for path in photos[:FEW]])
            seconds = process(*ours, few, "--beam", 1, "--strength", 1).seconds, in_llama_cpp(few, Path(scratch))
            yield Result(f"The same for {count} photos", seconds[0], "llama.cpp with 8-bit weights", seconds[1])
        default = process(*ours, folder)
        share = f"{default.seconds / greedy.seconds:.1f}x as long"
        yield Result(f"{work}, by default", default.seconds, "greedy at strength 1", greedy.seconds, ratio=share)
        yield Result("Its peak memory", default.gigabytes, "stock", stock.gigabytes, "GB")


def in_llama_cpp(folder: Path, scratch: Path) -> float:
    from as_gguf import write_language, write_tower

    base, files = open_smolvlm(FeatureConfig()), (scratch / "language.gguf", scratch / "tower.gguf")
    write_language(base, files[0])
    write_tower(base, files[1])
    script = Path(__file__).with_name("llama_cpp.py")
    return process(sys.executable, script, folder, *files, torch.get_num_threads()).seconds
