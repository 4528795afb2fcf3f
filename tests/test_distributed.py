"""Two real processes under torchrun."""

import subprocess
import sys

import psutil
import pytest
import torch
from toy import TINY, set_flags

import threem
from threem.store.tensors import read_tensors

# Dropout draws by process, so it is off. Clipping would hide a gradient of the wrong size.
EXACT = TINY | {"model.dropout": 0, "style_dropout": 0, "clip_norm": "none"}


def torchrun(toy, output, epochs, settings):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
        "-m",
        "threem",
    ]
    command += ["train", toy.table, "-o", output, "--epochs", str(epochs), "--device", "cpu", *toy.flags]
    command += ["--precision", "fp32"]  # bf16, where a processor has it, rounds by the batch
    return subprocess.Popen(command + set_flags(settings), stderr=subprocess.PIPE, text=True)


def finished(process):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    return errors


def test_two_processes_give_the_gradients_of_one_with_the_whole_batch(toy, tmp_path):
    """After one step, Adam's first moment is a tenth of the gradient."""
    settings = EXACT | {"min_steps": 1, "batch_size": 1000}
    finished(torchrun(toy, tmp_path / "two", 1, settings))
    threem.train(
        toy.table, tmp_path / "one", epochs=1, settings=settings, device="cpu", precision="fp32", **toy.elsewhere
    )
    (one, position), (two, other) = (
        read_tensors(tmp_path / name / "checkpoint/state.safetensors") for name in ("one", "two")
    )
    moments = [name for name in one if "/exp_avg/" in name]
    assert (position["step"], len(moments) > 30) == (1, True)
    assert other["history"][0]["loss"] == pytest.approx(position["history"][0]["loss"])
    torch.testing.assert_close(
        {name: two[name] for name in moments}, {name: one[name] for name in moments}, atol=1e-7, rtol=1e-3
    )


def test_two_killed_processes_resume_to_the_same_weights(toy, tmp_path):
    finished(torchrun(toy, tmp_path / "whole", 5, TINY))
    with torchrun(toy, tmp_path / "broken", 5, TINY) as process:
        next(line for line in process.stderr if line.startswith("Epoch 1/"))
        for victim in [psutil.Process(process.pid), *psutil.Process(process.pid).children()]:
            victim.kill()
    assert finished(torchrun(toy, tmp_path / "broken", 5, TINY)).count("Resuming in epoch") == 1
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in ("whole", "broken")}) == 1
