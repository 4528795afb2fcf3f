import io
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PIL import Image
from serving import batcher_of, served, wait_for

import threem
from threem.writers.local.styled import StyledWriter


@pytest.fixture(scope="module")
def batcher(seeing_model):
    return batcher_of(toy=seeing_model)


@pytest.fixture
def url(batcher):
    with served(batcher) as url:
        yield url


@pytest.fixture
def photo(toy):
    return (toy.folder / "p0.jpg").read_bytes()


def post(url, image, headers=None, timeout=60, **fields):
    files = {"image": ("photo.jpg", image)}
    return httpx.post(f"{url}/v1/captions", files=files, data=fields, headers=headers, timeout=timeout, trust_env=False)


def get(url, **options):
    return httpx.get(url, trust_env=False, **options)


@pytest.fixture
def gate(monkeypatch):
    """Holds the model until it is set, and notes each batch's size."""
    gate, work = threading.Event(), StyledWriter.decode
    gate.batches = []

    def held(self, photos, *rest):
        gate.batches.append(len(photos))
        gate.wait(60)
        return work(self, photos, *rest)

    monkeypatch.setattr(StyledWriter, "decode", held)
    yield gate
    gate.set()


def test_it_answers_as_the_library_does_and_keeps_nothing(url, photo, seeing_model, empty_cache):
    answer = post(url, photo, style=["PIRATE", "butler"], strength=1.5).json()["captions"]
    assert [one["style"] for one in post(url, photo).json()["captions"]] == ["butler", "pirate"]
    assert not empty_cache.exists()
    expected = threem.Captioner.load(seeing_model, precision="fp32").caption_many(
        [photo], ["pirate", "butler"], strength=1.5
    )
    assert [(one["style"], one["caption"], one["logprob"]) for one in answer] == [
        (one.style, one.text, pytest.approx(one.logprob, abs=1e-3)) for one in expected
    ]
    assert get(f"{url}/v1/styles").json()["styles"] == ["butler", "pirate"]


def test_attention_has_a_distribution_for_each_word(url, photo):
    [one] = post(url, photo, style="pirate", explain=True).json()["captions"]
    words, dense = one["attention"]["words"], one["attention"]["dense_captions"]
    assert "".join(word["word"] for word in words) == one["caption"].replace(" ", "")
    for word in words:
        assert (len(word["grid"]), len(word["dense"])) == (16, sum(map(len, dense)))
        assert [sum(word["grid"]), sum(word["dense"])] == pytest.approx([1, 1], abs=0.01)


def test_bad_input_gets_a_4xx_that_names_the_cause(batcher, photo, toy):
    Image.new("1", (3000, 3000)).save(huge := io.BytesIO(), "PNG")
    with served(batcher, upload_bytes=50_000, pixels=10**6) as url:
        chunks = (b"--x\r\nContent-Disposition: form-data; name=image; filename=a\r\n\r\n", *[b"0" * 10_000] * 6)
        unsized = {"content": iter(chunks), "headers": {"content-type": "multipart/form-data; boundary=x"}}
        for response, status, cause in [
            (post(url, b"text"), 422, "not a photo"),
            (post(url, photo[: len(photo) - 200]), 422, "truncated"),
            (post(url, huge.getvalue()), 422, "3000x3000 is over the limit"),
            (post(url, b"0" * 60_000), 413, "0.05 MB"),
            (httpx.post(f"{url}/v1/captions", trust_env=False, **unsized), 413, "0.05 MB"),
            (post(url, photo, style="pirat"), 422, "Did you mean pirate"),
            (post(url, photo, style=["pirate"] * 17), 422, "style: .*16"),
            (post(url, photo, styles="pirate"), 422, "Unknown field 'styles'. Did you mean style"),
            (post(url, photo, strength=[1, 2]), 422, "takes one strength"),
            (post(url, photo, strength="nan"), 422, "strength"),
            (post(url, photo, model=str(toy.folder)), 404, "no model"),
            (
                httpx.post(f"{url}/v1/captions", data={"image": str(toy.folder / "p0.jpg")}, trust_env=False),
                422,
                "image",
            ),
        ]:
            assert (response.status_code, bool(re.search(cause, response.json()["detail"]))) == (status, True), cause
        assert post(url, photo).status_code == 200


def test_requests_that_arrive_together_are_batched_and_each_gets_its_own_answer(batcher, url, toy, seeing_model, gate):
    asks = [((toy.folder / f"p{at}.jpg").read_bytes(), ["pirate", "butler"][at % 3 > 0]) for at in range(7)]
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(post, url, asks[0][0], style=asks[0][1])]
        wait_for(lambda: gate.batches)
        answers += [pool.submit(post, url, image, style=style) for image, style in asks[1:]]
        cut = pool.submit(post, url, asks[0][0][:-200])
        wait_for(lambda: batcher._waiting.qsize() == 7)
        gate.set()
    assert (gate.batches, cut.result().status_code) == ([1, 6], 422)
    alone = threem.Captioner.load(seeing_model, precision="fp32")  # as the server runs
    said = [answer.result().json()["captions"][0] for answer in answers]
    assert [one["logprob"] for one in said] == pytest.approx([alone.caption(*ask).logprob for ask in asks], abs=2e-4)
    assert len({one["caption"] for one in said}) > 4


def test_a_full_queue_answers_503_while_health_answers_and_a_client_that_left_frees_its_place(batcher, photo, gate):
    with served(batcher, queue=2) as url, ThreadPoolExecutor(2) as pool:
        first = pool.submit(post, url, photo)
        wait_for(lambda: gate.batches)
        leaving = pool.submit(post, url, photo, timeout=2)
        wait_for(lambda: batcher._waiting.qsize())
        full = post(url, photo)
        assert (full.status_code, full.headers["Retry-After"]) == (503, "5")
        assert get(f"{url}/healthz", timeout=1).json() == {"status": "ok"}
        assert isinstance(leaving.exception(), httpx.ReadTimeout)
        wait_for(lambda: post(url, b"").status_code == 422)
        gate.set()
        assert first.result().status_code == 200
    assert gate.batches == [1]


def test_a_stalled_upload_gives_its_place_back(batcher):
    with (
        served(batcher, upload_seconds=0.2) as url,
        socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as client,
    ):
        head = "POST /v1/captions HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\n"
        client.sendall(f"{head}Content-Length: 99\r\n\r\n--x".encode())
        assert client.recv(20).startswith(b"HTTP/1.1 408")


def test_on_loopback_a_foreign_host_or_origin_is_refused(url, photo):
    for header in (
        {"Host": "elsewhere.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        assert post(url, photo, header).status_code == get(url, headers=header).status_code == 403
    assert post(url, photo, {"Origin": url}).status_code == 200
    assert get(url, headers={"Host": "[::1]:8000"}).status_code == 200


def test_with_a_token_only_the_page_and_health_are_open(batcher, photo):
    with served(batcher, local=False, token="secret") as url:
        assert [get(url + path).status_code for path in ("/", "/healthz", "/v1/styles", "/v1/models")] == [
            200,
            200,
            401,
            401,
        ]
        given = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer secret", "Host": "lab.example"}]
        assert [post(url, photo, headers).status_code for headers in given] == [401, 401, 200]


def test_schemathesis_finds_nothing(url, tmp_path):
    """Bytes that fit the schema are seldom a photo, so it may not expect every valid request to succeed."""
    # Its fuzzer calls an empty list invalid, though a form then simply lacks the field. The other phases check.
    (tmp_path / "schemathesis.toml").write_text(
        "[checks]\nenabled = true\npositive_data_acceptance.enabled = false\n"
        "[phases.fuzzing.checks]\nnegative_data_rejection.enabled = false\n"
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--seed", "0"]
    command += ["--max-examples", "40", "--generation-database", "none"]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "127.0.0.1"}
    )
    assert (result.returncode, "Tested: 9" in result.stdout) == (0, True), result.stdout


def test_the_command_serves_on_loopback_and_stops_cleanly(seeing_model, photo, run):
    command = [sys.executable, "-m", "threem", "serve", "-m", seeing_model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            assert post(url, photo).status_code == 200
            about = get(f"{url}/v1/styles?model=flickrstyle-vlm").json()
            assert about["strengths"] == {"humorous": 1.9, "romantic": 1.25}
            assert post(url, photo, model="flickrstyle-vlm", explain=True).status_code == 422
            assert "flickrstyle-3m" in get(f"{url}/v1/models").json()["models"][1:]
            assert "Cannot listen" in run("serve", "--port", httpx.URL(url).port).err
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)
    refused = run("serve", "--host", "0.0.0.0")
    assert (refused.status, "--token" in refused.err) == (2, True)
