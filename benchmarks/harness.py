"""What the benchmarks share: timing in this process or another, and a row of the table."""

import os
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
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as errors:
        variables = os.environ | {"THREEM_CACHE": scratch} | {key: str(value) for key, value in (env or {}).items()}
        began = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), env=variables, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{errors.read().decode()[-2000:]}")
    return Usage(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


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
