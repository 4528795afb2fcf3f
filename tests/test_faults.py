"""Kills, full disks, shared caches, no network and oversized files, with real processes."""

import gzip
import json
import os
import random
import re
import resource
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from serving import wait_for
from toy import TINY, make_toy, set_flags

from threem.data import read_data
from threem.features import digests
from threem.photos.loading import photo_digest
from threem.store.saved import Model


@contextmanager
def started(*arguments, limits=(), **env):
    def limit():
        for kind, value in limits:
            resource.setrlimit(kind, (value, value))

    command, env = (
        [sys.executable, "-m", "threem", *map(str, arguments)],
        {key: str(value) for key, value in env.items()},
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, env=os.environ | {"OMP_NUM_THREADS": "1"} | env, preexec_fn=limit, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def threem(*arguments, **options):
    with started(*arguments, **options) as process:
        errors = process.communicate(timeout=120)[1]
    assert "Traceback" not in errors, errors
    return process.returncode, errors


def full_at(size):
    """No file may grow past this size, which a write meets just as it meets a full disk."""
    return [(resource.RLIMIT_FSIZE, size)]


def entries(cache):
    return {path.name + path.parts[-3]: path.read_bytes() for path in cache.rglob("*.safetensors")}


@pytest.mark.parametrize("verb", ["train", "teach"])
def test_a_run_that_is_killed_and_meets_a_full_disk_ends_with_the_weights_of_an_unbroken_one(toy, base, tmp_path, verb):
    command = [verb, toy.table, "--epochs", 8, "--device", "cpu"]
    command += (
        [*toy.flags, *set_flags(TINY)] if verb == "train" else ["-m", "base", "-s", "pirate", f"--set=describer={base}"]
    )
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert threem(*command, "-o", whole)[0] == 0
    with started(*command, "-o", broken) as process:
        next(line for line in process.stderr if line.startswith("Epoch 1/"))
        time.sleep(random.Random(verb).random() / 5)
    assert process.returncode == -signal.SIGKILL
    Model.load(broken)

    state = (broken / "checkpoint" / "state.safetensors").read_bytes()
    status, errors = threem(*command, "-o", broken, limits=full_at(len(state) // 2))
    assert (status, "Cannot write" in errors) == (1, True)
    assert (broken / "checkpoint" / "state.safetensors").read_bytes() == state
    assert not list(broken.rglob("*.partial"))
    Model.load(broken)

    status, errors = threem(*command, "-o", broken)
    assert (status, "Resuming" in errors) == (0, True)
    for name in ("weights.safetensors", "model.json"):
        assert (broken / name).read_bytes() == (whole / name).read_bytes()


def test_extraction_survives_a_full_disk_a_kill_a_rival_and_a_damaged_entry(base, tmp_path):
    toy, alone, shared = make_toy(tmp_path / "data", photos=200), tmp_path / "alone", tmp_path / "shared"
    command = ["extract", toy.table, "--arch", "vlm", f"--set=describer={base}", "--device", "cpu"]
    assert threem(*command, THREEM_CACHE=alone)[0] == 0
    status, errors = threem(*command, THREEM_CACHE=shared, limits=full_at(1000))
    assert (status, "disk full" in errors, entries(shared)) == (1, True, {})
    with started(*command, THREEM_CACHE=shared):
        wait_for(lambda: entries(shared))
    assert entries(shared).items() <= entries(alone).items()
    with started(*command, THREEM_CACHE=shared) as first, started(*command, THREEM_CACHE=shared) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    assert entries(shared) == entries(alone)

    for damaged in list(shared.rglob("*.safetensors")):
        damaged.write_bytes(damaged.read_bytes()[:-9])
    assert threem("train", *command[1:], "--epochs", 1, "-o", tmp_path / "model", THREEM_CACHE=shared)[0] == 0
    assert len(entries(shared).items() & entries(alone).items()) > 160  # all but the test split's


def test_a_remembered_hash_is_used_until_the_photo_changes_even_under_its_old_size_and_time(
    empty_cache, tmp_path, monkeypatch
):
    photo, read = tmp_path / "a.jpg", []
    monkeypatch.setattr(digests, "SETTLED", 0)
    monkeypatch.setattr(digests, "photo_digest", lambda path: read.append(path) or photo_digest(path))

    def digest():
        known = digests.Digests(tmp_path)
        found = known.of("a.jpg", photo)
        known.save()
        return found

    photo.write_bytes(b"one")
    before = photo.stat()
    assert (digest(), digest(), len(read)) == (photo_digest(b"one"), photo_digest(b"one"), 1)
    time.sleep(0.05)
    photo.write_bytes(b"two")
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest() == photo_digest(b"two")


def test_with_a_hub_that_never_answers_a_cached_model_works_and_a_missing_one_is_explained(toy, tmp_path):
    photo = toy.folder / "p0.jpg"
    Model.load(Path(__file__).parents[1] / "src/threem/weights/base")  # downloads it, if no test has yet
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        assert threem("caption", photo, "-m", "base", **hub) == (0, "")
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()  # no one even called
        status, errors = threem("caption", photo, "-m", "base", HF_HOME=tmp_path, HF_HUB_CACHE=tmp_path, **hub)
    assert (status, "SmolVLM-256M-Instruct is not on this machine" in errors) == (1, True)


def sparse(path):
    with path.open("wb") as file:
        file.truncate(2**31)


def packed(path):
    path.write_bytes(gzip.compress(b"a" * 2**24) * 70)


def packed_workbook(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(65):
            part.write(b" " * 2**24)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (sparse, "limit of 1,024 MB"),
        (packed, "limit of 1,024 MB"),
        (packed_workbook, "limit of 1,024 MB"),
        (lambda path: path.write_text("[" * 101 + "]" * 101), "limit is 100 levels"),
        (lambda path: path.write_text("[" * 10**6), "limit is 100 levels"),
        (lambda path: path.write_text(json.dumps([{"image": "a.jpg", "caption": "a" * 10**7}])), "limit of 10,000"),
        (lambda path: path.write_text("image,caption\na.jpg," + "a" * 10**7), "line 2.*too long"),
    ],
)
def test_past_a_limit_the_refusal_is_clear_and_needs_little_memory(tmp_path, write, cause):
    write(tmp_path / "captions")
    status, errors = threem("data", tmp_path / "captions", limits=[(resource.RLIMIT_DATA, 500 * 2**20)])
    assert (status, bool(re.search(cause, errors))) == (2, True), errors


def test_a_photo_past_the_limit_is_refused_from_its_header(tmp_path):
    Image.new("1", (14_000, 14_000)).save(tmp_path / "huge.png")
    code = "import sys; from threem.photos.loading import load_photo; load_photo(sys.argv[1])"
    cap = lambda: resource.setrlimit(resource.RLIMIT_DATA, (150 * 2**20,) * 2)  # noqa: E731
    options = {"preexec_fn": cap, "capture_output": True, "text": True, "env": os.environ | {"OMP_NUM_THREADS": "1"}}
    assert "over the limit" in subprocess.run([sys.executable, "-c", code, tmp_path / "huge.png"], **options).stderr


def test_a_stray_cell_far_out_in_a_workbook_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["image", "caption"])
    book.active.append(["a.jpg", "A dog."])
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "wide.xlsx")
    assert [row[:2] for row in read_data(tmp_path / "wide.xlsx").rows] == [("a.jpg", "A dog.")]
