"""Asking, choosing, downloading and teaching in the page, in real Chromium, and the routes behind them."""

import csv
import io
import multiprocessing
import re
import shutil
import zipfile

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from chat_server import says
from playwright.sync_api import expect
from serving import batcher_of, served, wait_for
from toy import COLOURS

from threem.metadata.xmp import Packet
from threem.serving.batcher import Batcher
from threem.serving.server import models_to_serve
from threem.store.voices import voices_folder
from threem.writers.sources import find_source

LINES = [f"{verb} the {colour} dog! #mossandfern" for verb in ("Meet", "See", "Pet") for colour in COLOURS]


@pytest.fixture(autouse=True)
def _no_voices(tmp_path, monkeypatch):
    monkeypatch.setenv("THREEM_DATA", str(tmp_path / "data"))


@pytest.fixture
def opened(page, server, prompted_model):
    server.replies = [lambda asked: says(f"Seed {asked.body['seed']}.")]
    sources = {"big": find_source("big", server.url), "small": find_source(prompted_model)}
    with served(Batcher(sources, "auto", "auto")) as url:
        page.goto(url)
        expect(page.locator("#drop")).to_be_visible()
        yield page


@pytest.fixture
def client(prompted_model, seeing_model):
    with (
        served(batcher_of(small=prompted_model, lstm=seeing_model)) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield client


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).click()
    return started.value.path().read_bytes()


def test_a_note_a_voice_and_a_length_reach_the_model_and_survive_a_reload(opened, server, toy):
    server.replies = [
        lambda asked: says("Arr, Rex." if all(x in asked.text for x in ("pirate", "Rex", "40")) else "Rex.")
    ]
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    for label, text in (("Note for p0.jpg", "Rex"), ("Describe a voice", " a  pirate"), ("Most characters", "40")):
        opened.get_by_label(label).fill(text)
        opened.keyboard.press("Enter")
    expect(opened.get_by_label("a pirate caption of")).to_have_value("Arr, Rex.")
    expect(opened.locator("#status")).to_be_empty()
    opened.reload()
    expect(opened.get_by_label("a pirate caption of")).to_have_value("Arr, Rex.")
    expect(opened.get_by_label("Note for p0.jpg")).to_have_value("Rex")


def test_a_picked_caption_is_kept_and_axe_finds_nothing(opened, toy):
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    opened.get_by_role("button", name="Choose…").first.click()
    choices = opened.get_by_role("group", name="Choices in factual").get_by_role("button")
    expect(choices).to_have_count(5)
    opened.get_by_text("Teach it your voice").click()
    for scheme in ("light", "dark"):
        opened.emulate_media(color_scheme=scheme)
        results = Axe().run(opened)
        assert not results.violations_count, results.generate_report()
    picked = choices.last.text_content()
    choices.last.click()
    opened.get_by_label("Most characters").fill("50")
    opened.locator("#model").select_option("small")
    expect(opened.get_by_label("factual caption of")).to_have_value("A red dog is standing here.")
    expect(opened.get_by_role("slider", name="Strength")).to_be_visible()
    assert not Axe().run(opened).violations_count
    opened.locator("#model").select_option("big")
    expect(opened.get_by_label("factual caption of")).to_have_value(picked)
    opened.get_by_role("button", name="Undo pick").click()
    expect(opened.get_by_label("factual caption of")).to_have_value("Seed 0.")


def test_a_folder_of_300_downloads_in_the_pages_order(opened, toy, tmp_path):
    names = [f"{folder}/{number}.jpg" for folder in "ab" for number in range(150)]
    for name in [*names, "notes.txt", ".thumbs/1.jpg"]:
        (tmp_path / "trip" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(toy.folder / "p0.jpg", tmp_path / "trip" / name)
    for style in ("humorous", "romantic"):
        opened.get_by_role("button", name=style).click()
    session = opened.context.new_cdp_session(opened)
    for kind in ("dragEnter", "dragOver", "drop"):
        data = {"items": [], "files": [str(tmp_path / "trip")], "dragOperationsMask": 1}
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})
    warnings = []
    opened.once("dialog", lambda dialog: warnings.append(dialog.message) or dialog.dismiss())
    opened.locator("#download").click()
    assert "still to caption" in warnings[0]
    expect(opened.locator("#status")).to_be_empty(timeout=180_000)
    expect(opened.locator("#passed-over")).to_have_text("Passed over 1 file of other kinds.")

    rows = list(csv.DictReader(io.StringIO(download(opened, "CSV").decode("utf-8-sig"))))
    assert [(row["image"], row["model"], row["number"]) for row in rows] == [
        (name, "big", str(number)) for number, name in enumerate(names, 1)
    ]
    texts, packets = (zipfile.ZipFile(io.BytesIO(download(opened, f"{kind} sidecars"))) for kind in ("Text", "XMP"))
    assert texts.namelist() == [name.replace(".jpg", ".txt") for name in names]
    assert texts.read("b/7.txt") == b"Seed 0.\n"
    assert Packet(packets.read("a/0.jpg.xmp")).values("dc:description") == ["Seed 0."]


def test_a_zip_unpacks_inside_its_folder_and_keeps_namesakes_apart(client):
    names = ["../../a.jpg", "/A.jpg", "a.png", "C:\\x\\b.jpg", "..", "./ /."]
    photos = [{"name": name, "captions": {"../style": "Text"}} for name in names]
    archive = zipfile.ZipFile(
        io.BytesIO(client.post("/v1/sidecars", json={"format": "text", "photos": photos}).content)
    )
    assert archive.namelist() == [
        "a.jpg.txt",
        "photo 2/A.jpg.txt",
        "a.png.txt",
        "C_/x/b.txt",
        "photo.txt",
        "photo 6/photo.txt",
    ]


def test_a_voice_is_taught_in_the_page_and_lasts(opened, run, toy, prompted_model):
    opened.locator("#model").select_option("small")
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    expect(opened.get_by_label("humorous caption of")).not_to_have_value("")
    opened.get_by_label("humorous caption of").fill(LINES[0])
    opened.get_by_text("Teach it your voice").click()
    opened.get_by_label("More lines").fill("\n".join(LINES[1:9]))
    opened.get_by_label("Name of the new voice").fill("My café")
    opened.get_by_role("button", name="Teach", exact=True).click()
    expect(opened.locator("#teach-status")).to_contain_text("these are 9")
    opened.get_by_label("More lines").fill("\n".join(LINES[1:]))
    opened.get_by_role("button", name="Teach", exact=True).click()
    opened.get_by_role("button", name="Cancel").click()
    expect(opened.locator("#teach-status")).to_contain_text("cancelled")
    assert list(voices_folder().iterdir()) == []

    opened.get_by_role("button", name="Teach", exact=True).click()
    expect(opened.get_by_role("progressbar")).to_be_visible()
    with opened.expect_response("**/v1/captions") as answer:
        opened.get_by_role("button", name="Another").first.click()
    assert answer.value.ok
    opened.reload()
    expect(opened.locator("#model")).to_have_value("My café", timeout=180_000)
    expect(opened.get_by_label("My café caption of")).to_have_value(re.compile("#mossandfern$"))
    assert "My café" in models_to_serve(find_source(prompted_model))
    assert "#mossandfern" in run("caption", toy.folder / "p0.jpg", "-m", "My café", "-s", "My café").out


def test_teaching_refuses_paths_a_second_job_and_too_many_lines(client):
    def teach(name="mine", lines=LINES, headers=None, **more):
        return client.post("/v1/teaching", json={"name": name, "lines": lines, **more}, headers=headers).status_code

    assert {teach(name) for name in ("../up", "/tmp/x", "a\\b", ".hidden", "", "NUL", "factual", "x" * 41)} == {422}
    assert (teach(lines=LINES * 26), teach(model="lstm"), teach(model="/tmp"), teach("Small")) == (422, 422, 404, 409)
    assert teach(headers={"Origin": "http://elsewhere.example"}) == 403
    assert (teach(), teach("other")) == (202, 409)
    assert client.post("/v1/teaching/cancel").json()["state"] == "cancelled"


def test_a_job_that_fails_says_why_and_leaves_nothing(client):
    client.post("/v1/teaching", json={"name": "mine", "lines": LINES})
    [job] = multiprocessing.active_children()
    job.kill()
    wait_for(lambda: client.get("/v1/teaching/status").json()["state"] == "failed")
    assert list(voices_folder().iterdir()) == []


def test_the_token_guards_the_new_routes(prompted_model):
    with served(batcher_of(small=prompted_model), local=False, token="secret") as url:
        routes = [
            ("POST", "teaching"),
            ("GET", "teaching/status"),
            ("POST", "teaching/cancel"),
            ("POST", "previews"),
            ("POST", "sidecars"),
        ]
        assert {httpx.request(method, f"{url}/v1/{path}", trust_env=False).status_code for method, path in routes} == {
            401
        }
