"""Both SmolVLM sizes through transformers, and the smaller one behind a real llama-server."""

import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import as_gguf
import httpx
import pytest
from serving import wait_for

from threem.pretrained.smolvlm import SmolVLM

SMALL = "HuggingFaceTB/SmolVLM-256M-Instruct"
CAT = Path(__file__).parents[1] / "src/threem/samples/cat.jpg"


@pytest.mark.parametrize("model", [SMALL, "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"])
def test_transformers_sees_the_cat(run, model):
    [line] = run("caption", CAT, "-m", model, "-s", "factual", "--format=jsonl").lines
    assert ("cat" in line["caption"].lower(), line["finished"], line["logprob"] < 0) == (True, True, True)


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH")
    folder = tmp_path_factory.mktemp("gguf")
    as_gguf.write_language(SmolVLM(SMALL, None), folder / "language.gguf")
    as_gguf.write_tower(SmolVLM(SMALL, None), folder / "tower.gguf")
    return folder


@contextmanager
def llama_server(folder, *flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        assert server.poll() is None
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    command = ["llama-server", "-m", folder / "language.gguf", "--no-jinja", "--chat-template", "smolvlm"]
    command += ["-c", 2048, "-t", 1]
    with subprocess.Popen([*map(str, [*command, "--host", "127.0.0.1", "--port", port, *flags])]) as server:
        try:
            wait_for(is_up)
            yield ["-m", "smolvlm", "--endpoint", f"http://127.0.0.1:{port}/v1"]
        finally:
            server.kill()


def test_llama_server_sees_the_cat_and_wants_its_key(run, gguf, monkeypatch):
    with llama_server(gguf, "--mmproj", gguf / "tower.gguf", "--api-key", "sesame") as flags:
        assert "THREEM_API_KEY" in run("caption", CAT, *flags).err
        monkeypatch.setenv("THREEM_API_KEY", "sesame")
        done = run("caption", CAT, *flags, "-s", "factual", "--format=jsonl")
    assert done.status == 0, done.err
    [line] = done.lines
    assert ("cat" in line["caption"].lower(), line["logprob"] < 0) == (True, True)


def test_llama_server_without_a_vision_tower_is_named(run, gguf):
    with llama_server(gguf) as flags:
        done = run("caption", CAT, *flags)
    assert (done.status, "cannot see images" in done.err) == (2, True)
