"""What the benchmarks share: timing in this process or another, and a row of the table."""

import itertools
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

THREEM = (sys.executable, "-m", "threem")
# A child's peak memory counts its parent's, so a small process stands between us.
WATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Result(NamedTuple):
    work: str
    ours: float
    against: str = ""
    theirs: float = 0.0
    unit: str = "s"
    ratio: str = ""  # where it is not theirs over ours

    def __str__(self) -> str:
        theirs = f"{self.against}: {self.theirs:,.3g} {self.unit}" if self.against else ""
        ratio = self.ratio or (f"{self.theirs / self.ours:.1f}x" if self.against else "")
        return f"| {self.work} | {self.ours:,.3g} {self.unit} | {theirs} | {ratio} |"


class Usage(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of resident memory


def process(*command: object, env: Mapping[str, object] | None = None) -> Usage:
    """A whole process, start-up included. It gets an empty feature cache unless `env` names one."""
    with tempfile.TemporaryDirectory() as scratch:
        variables = os.environ | {"THREEM_CACHE": scratch} | {key: str(value) for key, value in (env or {}).items()}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or a checkout, unlike an installed package, compiles each time
        done = subprocess.run(
            [sys.executable, "-c", WATCH, *map(str, command)], env=variables, capture_output=True, text=True
        )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    seconds, peak = map(float, done.stdout.split())
    return Usage(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    """The median, after one run that warms up."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return median(times[1:])


def machine(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = (
        dict(map(str.strip, line.split(":", 1)) for line in info.read_text().splitlines() if ":" in line)
        if info.exists()
        else {}
    )
    name = f"{lines.get('model name', 'CPU')} (family {lines.get('cpu family')}, model {lines.get('model')})"
    return f"{name}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"


def sentences(count: int) -> list[str]:
    """Made-up captions of 8 to 14 words, whose words follow Zipf's law as real ones do."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=2 + rank.bit_length() // 2)) for rank in range(8000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [
        " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(8, 14))).capitalize() + "." for _ in range(count)
    ]
