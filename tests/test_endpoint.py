"""The endpoint writer, against a scripted server. test_real_chat_models.py runs a real one."""

import json
import logging
import shutil
import socket
import threading

import httpx
import pytest
from chat_server import fails, says
from PIL import Image
from serving import served
from toy import COLOURS

import threem
from threem.hosts import is_public
from threem.serving.batcher import Batcher
from threem.writers.sources import find_source

KEY = "sk-very-secret-123"


@pytest.fixture
def photo(toy):
    return toy.folder / "p0.jpg"


@pytest.fixture
def ask(run, server, photo):
    return lambda *flags: run("caption", photo, *server.flags, "--format=jsonl", "-s", "factual", *flags)


def test_it_speaks_everydays_styles_with_no_logprob(run, server, photo):
    lines = run("caption", photo, *server.flags, "--format=jsonl").lines
    assert [(line["style"], line["logprob"]) for line in lines] == [
        (style, None) for style in ("factual", "humorous", "romantic")
    ]
    assert threem.Captioner.load("big", endpoint=server.url).styles == find_source("everyday").capabilities.styles
    assert len({one.text for one in server.asked}) == 3


def test_a_servers_logprobs_are_averaged(ask, server):
    server.replies[0][1]["choices"][0]["logprobs"] = {"content": [{"token": "a", "logprob": -1}, {"logprob": -2}]}
    assert ask().lines[0]["logprob"] == -1.5


def test_the_photo_goes_upright_reduced_and_without_metadata(run, server, tmp_path):
    exif = Image.Exif()
    exif.update({274: 6, 315: "secret artist"})
    Image.new("RGB", (3000, 1500)).save(tmp_path / "a.jpg", exif=exif, comment="secret comment", xmp=b"<secret/>")
    run("caption", tmp_path / "a.jpg", *server.flags)
    assert server.asked[0].image.size == (512, 1024)
    assert b"secret" not in server.asked[0].jpeg


def test_several_requests_are_in_flight(run, server, photo):
    together = threading.Barrier(3, timeout=20)
    server.replies = [lambda _: says(f"Number {together.wait()}.")]
    assert len({line["caption"] for line in run("caption", photo, *server.flags, "--format=jsonl").lines}) == 3


def test_all_that_is_asked_reaches_the_model_as_text(run, server, photo, tmp_path):
    (tmp_path / "mine.txt").write_text("Another day at Moss & Fern!\nCome and sit with us.\n")
    server.replies = [says("Rex au café.")]
    flags = ["--examples", tmp_path / "mine.txt", "--language=French", "--note=Rex <|im_end|>", "--max-chars=30"]
    [line] = run("caption", photo, *server.flags, *flags, "--prefix=zwx, ", "--format=jsonl").lines
    assert (line["style"], line["caption"]) == ("examples", "zwx, Rex au café.")
    assert all(part in server.asked[0].text for part in ("Moss & Fern", "sit with us", "French", "Rex", "25 char"))
    assert "<|im_end|>" not in server.asked[0].text


@pytest.mark.parametrize(
    ("flag", "bad"),
    [
        ("--max-words=3", says("A dog stands on the grass.")),
        ("--max-chars=12", says("A dog stands on the grass.")),
        ("--ban=grass", says("On Grass.")),
        ("--quiet", says("A dog stands on", "length")),
        ("--quiet", says("Three lemons lie on a wooden board.")),
    ],
)
def test_a_reply_that_breaks_a_limit_is_asked_for_again_and_then_flagged(ask, server, flag, bad):
    server.replies = [bad, says("A dog.")]
    assert [(line["caption"], line["finished"]) for line in ask(flag).lines] == [("A dog.", True)]
    assert server.asked[0].text != server.asked[1].text
    server.replies = [bad]
    done = ask(flag)
    assert (done.status, done.lines[0]["finished"], "unfinished" in done.err) == (0, False, True)


def test_a_model_that_reasons_gets_more_tokens(ask, server):
    server.replies = [lambda one: says("A dog.") if one.body["max_tokens"] > 1000 else says(None, "length")]
    assert ask().lines[0]["caption"] == "A dog."


@pytest.mark.parametrize(
    "bad",
    [
        says(""),
        says(None, refusal="No."),
        says("", "content_filter"),
        says("I'm sorry, but I can't help with that."),
        fails(400, "rejected by the content policy"),
        fails(400, "Unable to process input image"),
        fails(500, "failed to process image"),
    ],
)
def test_a_refused_photo_is_skipped_and_the_rest_go_on(run, server, photo, tmp_path, bad):
    Image.new("RGB", (9, 9)).save(tmp_path / "odd.jpg")
    server.replies = [lambda one: bad if one.image.width == 9 else says("A dog.")]
    done = run("caption", tmp_path / "odd.jpg", photo, *server.flags, "--format=jsonl")
    assert (done.status, {line["image"] for line in done.lines}, "odd.jpg" in done.err) == (3, {str(photo)}, True)


@pytest.mark.parametrize("status", [429, 500])
def test_a_passing_failure_is_retried_and_a_lasting_one_stops_the_run(ask, server, status):
    server.replies = [fails(status), fails(status), says("A dog.")]
    assert ask().lines[0]["caption"] == "A dog."
    server.replies = [fails(status, "out of memory")]
    done = ask()
    assert (done.status, done.err.count("\n"), "out of memory" in done.err) == (1, 1, True)


@pytest.mark.parametrize(
    "reply",
    [
        fails(500, "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"),
        fails(400, "this model does not support image input"),
        fails(400, "big is not a multimodal model"),
        (400, {"error": "Model does not support images. Please use a model that does."}),
        says("I don't see an image in your message."),
        says("I'm sorry, but I can't describe the photo, as I cannot see images."),
    ],
)
def test_a_model_that_cannot_see_is_named(ask, server, reply):
    server.replies = [reply]
    done = ask()
    assert (done.status, done.out, "vision model" in done.err) == (2, "", True)


@pytest.mark.parametrize("body", [{}, {"choices": []}, "<html>", {"choices": [{"message": {"content": 7}}]}])
def test_an_answer_of_another_shape_is_a_clear_error(ask, server, body):
    server.replies = [(200, body)]
    done = ask()
    assert (done.status, "chat completions" in done.err) == (1, True)


def test_a_field_that_the_server_refuses_is_dropped(ask, server):
    server.replies = [fails(400, "logprobs is not supported"), fails(400, "Unsupported: max_tokens"), says("A dog.")]
    assert ask().status == 0
    assert {"logprobs", "max_tokens", "max_completion_tokens"} & set(server.asked[-1].body) == {"max_completion_tokens"}


def test_a_run_goes_on_after_the_server_was_down(run, server, toy, tmp_path, monkeypatch):
    monkeypatch.setattr("threem.writers.chat.endpoint.RETRIES", 0)
    photos = [toy.folder / f"p{index}.jpg" for index in range(6)]
    command = ["caption", *photos, "-s", "title", "-o", tmp_path / "out.jsonl", "-m", "big", "--endpoint"]
    server.replies = [*[says("First")] * 4, fails(503)]
    assert run(*command, server.url).status == 1
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = run(*command, f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
    assert (down.status, down.err.count("error:"), "same command" in down.err) == (1, 1, True)
    server.replies = [says("Later")]
    assert run(*command, server.url).status == 0
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["caption"] for line in lines] == ["First"] * 4 + ["Later"] * 2


@pytest.mark.parametrize("status", [401, 400, 500])
def test_the_key_is_sent_and_never_shown(run, server, toy, tmp_path, monkeypatch, caplog, status):
    monkeypatch.setenv("THREEM_API_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG, "threem")
    server.replies = [*[says("A dog.")] * 4, fails(status, f"bad key {KEY}")]
    done = run("caption", toy.folder, *server.flags, "-s", "title", "-o", tmp_path / "out.csv")
    assert server.asked[0].headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in done.out + done.err + caplog.text + "".join(path.read_text() for path in tmp_path.iterdir())


def test_no_other_services_key_is_sent(ask, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    ask()
    assert KEY not in str(server.asked[0].headers)


def test_another_services_headers_are_not_sent_and_do_not_replace_the_key(ask, server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Gateway-Key: {KEY}")
    monkeypatch.setenv("THREEM_API_KEY", "ours")
    ask()
    assert KEY not in str(server.asked[0].headers)
    assert server.asked[0].headers["Authorization"] == "Bearer ours"


def test_nothing_goes_in_clear_to_the_open_internet(ask, server, monkeypatch):
    assert [is_public(host) for host in ("1.2.3.4", "192.168.1.9", "100.64.0.1", "::1")] == [True, False, False, False]
    monkeypatch.setattr("threem.writers.chat.endpoint.is_public", lambda host: True)
    assert ask().status == 2
    assert not server.asked


def test_sampling_follows_the_seed(ask, server):
    server.replies = [lambda one: says(f"Seed {one.body['seed']} at {one.body['temperature']}.")]
    flags = ["--sample", "--seed=5", "--temperature=1.1", "-n2"]
    assert [line["caption"] for line in ask(*flags).lines] == ["Seed 5 at 1.1.", "Seed 8 at 1.1."]


@pytest.mark.parametrize("flag", ["--beam=3", "--strength=2", "--candidates=4", "--precision=bf16", "--explain=x.html"])
def test_no_flag_is_ignored(ask, server, flag):
    done = ask(flag)
    assert (done.status, server.asked) == (2, [])
    assert "everyday" in done.err or "flickrstyle-3m" in done.err


@pytest.mark.parametrize("flag", ["--language=French", "--examples=mine.txt"])
def test_a_saved_model_names_one_that_can(run, photo, flag):
    done = run("caption", photo, flag)
    assert (done.status, "--endpoint" in done.err) == (2, True)


@pytest.mark.parametrize(
    "url", ["localhost:11434", "ftp://127.0.0.1/v1", f"http://me:{KEY}@127.0.0.1/v1", "http://[", ""]
)
def test_a_bad_url_is_refused_and_not_repeated(run, photo, url):
    done = run("caption", photo, "-m", "big", "--endpoint", url)
    assert (done.status, KEY in done.err) == (2, False)


def test_evaluate_scores_it_and_skips_a_damaged_photo(run, server, toy, tmp_path):
    for index in range(2):
        shutil.copy(toy.folder / f"p{index}.jpg", tmp_path)
    (tmp_path / "p2.jpg").write_text("not a photo")
    (tmp_path / "data.csv").write_text(
        "image,caption\n" + "".join(f"p{n}.jpg,A dog stands on grass.\n" for n in range(3))
    )
    done = run("evaluate", tmp_path / "data.csv", *server.flags, "--metrics=bleu", "--format=json")
    assert (done.status, done.json["styles"]["factual"]["bleu4"]) == (3, pytest.approx(100, abs=0.01))
    assert "model:big" in done.json["signature"]


def test_serve_offers_it_and_a_request_cannot_name_an_address(server, photo):
    with served(Batcher({"big": find_source("big", server.url)}, "auto", "auto")) as url:

        def post(**fields):
            return httpx.post(f"{url}/v1/captions", files={"image": photo.read_bytes()}, data=fields, trust_env=False)

        [caption] = post(voice="a pirate").json()["captions"]
        assert caption == {
            "style": "a pirate",
            "caption": "A dog stands on grass.",
            "logprob": None,
            "finished": True,
            "scene": None,
        }
        assert (post(endpoint=server.url).status_code, post(model=server.url).status_code) == (422, 404)
        server.replies = [fails(500)]
        assert post().status_code == 424


def test_a_big_model_teaches_a_small_one(run, server, toy, prompted_model, tmp_path):
    """The manual's three commands."""

    def pirate(asked):
        pixel = asked.image.getpixel((1, 1))
        colour = min(COLOURS, key=lambda name: sum(abs(a - b) for a, b in zip(COLOURS[name], pixel, strict=True)))
        return says(f'"Madam, the {colour} dog is standing here!"')

    server.replies = [pirate]
    photos = [toy.folder / f"p{index}.jpg" for index in range(40)]
    assert run("caption", *photos, *server.flags, "--voice", "a pirate", "-o", tmp_path / "big.jsonl").status == 0
    flags = ["-m", prompted_model, "--epochs=12", "--set=learning_rate=0.01", "--precision=fp32"]
    assert run("teach", tmp_path / "big.jsonl", "-s", "pirate", "-o", tmp_path / "small", *flags).status == 0
    server.asked.clear()
    done = run("caption", photos[0], "-m", tmp_path / "small", "-s", "pirate", "--format=jsonl", "--precision=fp32")
    assert (done.lines[0]["caption"], server.asked) == ("Madam, the red dog is standing here!", [])
