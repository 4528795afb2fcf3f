"""`threem serve` under load: throughput, waiting, memory, and whether each client gets its own answer."""

import re
import subprocess
import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
from harness import THREEM, Result

from threem.photos.names import photos_under
from threem.runtime import Runtime

CLIENTS, ROUND, LONG_RUN = (1, 8, 32), 32, 1000


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    photos = [path.read_bytes() for path in list(photos_under(Path(args.photos)))[:ROUND]]
    command = [*THREEM, "serve", "--port", "0", "--device", str(runtime.device), "--precision", runtime.precision]
    with subprocess.Popen([*command, "--model", args.model], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+/", line)))
            yield from load(url, photos, psutil.Process(server.pid))
        finally:
            server.terminate()


def load(url: str, photos: list[bytes], server: psutil.Process) -> Iterator[Result]:
    client = httpx.Client(timeout=600, trust_env=False)
    memory: list[float] = []

    def ask(number: int) -> tuple[float, list[tuple[str, float]]]:
        """Bytes after a photo's end make it new to the server, and leave its pixels as they were."""
        began, image = time.perf_counter(), photos[number % len(photos)] + str(number).encode()
        answer = client.post(f"{url}v1/captions", files={"image": image}).raise_for_status().json()["captions"]
        memory.append(server.memory_info().rss / 1e9)
        return time.perf_counter() - began, [(one["caption"], one["logprob"]) for one in answer]

    def run(clients: int, first: int, count: int) -> tuple[float, float, list[list[tuple[str, float]]]]:
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            waits, answers = zip(*pool.map(ask, range(first, first + count)), strict=True)
        return count / (time.perf_counter() - began), float(np.percentile(waits, 95)), list(answers)

    ask(-1)
    rounds = {clients: run(clients, turn * len(photos), len(photos)) for turn, clients in enumerate(CLIENTS)}
    alone_rate, alone_wait, alone = rounds[1]
    for clients in CLIENTS[1:]:
        rate, wait, _ = rounds[clients]
        yield Result(
            f"Throughput with {clients} clients",
            rate,
            "one client",
            alone_rate,
            "photos/s",
            f"{rate / alone_rate:.1f}x",
        )
        yield Result("Their 95th-percentile time", wait, "one client", alone_wait, ratio=f"{wait / alone_wait:.1f}x")

    memory.clear()
    answers = run(CLIENTS[-1], len(CLIENTS) * len(photos), LONG_RUN)[2]
    # It rises and falls with each batch, so single readings would not compare.
    quarters = [float(np.mean(part)) for part in np.array_split(memory, 4)]
    work, growth = f"Mean memory in the last quarter of {LONG_RUN:,} new photos", quarters[3] / quarters[1]
    shown = ", ".join(f"{quarter:.2f}" for quarter in quarters)
    yield Result(f"{work} (all four: {shown})", quarters[3], "the second", quarters[1], "GB", f"{growth:.2f}x")
    # Photos can share captions, but not log-probabilities, so the nearest of the lone client's answers names the photo.
    known = np.array([[logprob for _, logprob in answer] for answer in alone])
    nearest = [np.abs(known - [logprob for _, logprob in answer]).sum(1).argmin() for answer in answers]
    astray = sum(found != at % len(photos) for at, found in enumerate(nearest))
    yield Result(f"Answers that were another photo's, of {LONG_RUN:,}", astray, unit="")
