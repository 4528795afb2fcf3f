"""The page, in real Chromium."""

import base64
import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import batcher_of, served
from toy import make_toy

import threem
from threem.data import read_data

MARKUP = "<img src=x onerror=alert(1)>"
FILES = """([kind, bytes]) => {
    const files = new DataTransfer();
    files.items.add(new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0))], `${kind}.jpg`));
    const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
    document.dispatchEvent(new Kind(kind, {dataTransfer: files, clipboardData: files}));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("THREEM_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not on the PATH; THREEM_CHROMIUM names it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on(
            "request",
            lambda sent: re.match(r"http://127\.0\.0\.1|blob:|data:|file:", sent.url) or faults.append(sent.url),
        )
        yield page
    assert not faults


@pytest.fixture(scope="module")
def batcher(base, seeing_model, tmp_path_factory):
    voices = {f"Trait {at:02}": "A {} {}." for at in range(30)} | {MARKUP: "A {} {}."}
    toy, folder = make_toy(tmp_path_factory.mktemp("many"), 6, voices), tmp_path_factory.mktemp("traits")
    threem.train(toy.table, folder, arch="vlm", epochs=3, settings={"describer": base, "learning_rate": 0.01})
    return batcher_of(toy=seeing_model, traits=folder)


@pytest.fixture
def opened(page, batcher):
    with served(batcher) as url:
        page.goto(url)
        expect(page.locator("#drop")).to_be_visible()
        yield page


def downloaded(page, label, path):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    download.value.save_as(path)
    return [row[:3] for row in read_data(path).rows]


def test_picked_dropped_and_pasted_photos_get_captions_and_a_bad_one_says_why(opened, toy, tmp_path):
    (tmp_path / f"{MARKUP}.jpg").write_text("no photo")
    opened.set_input_files("#files", [toy.folder / "p0.jpg", tmp_path / f"{MARKUP}.jpg"])
    for kind, name in (("drop", "p1.jpg"), ("paste", "p2.jpg")):
        opened.evaluate(FILES, [kind, base64.b64encode((toy.folder / name).read_bytes()).decode()])
    expect(opened.locator(".words")).to_have_count(6)
    expect(opened.locator(".photo", has_text=MARKUP)).to_contain_text("not a photo")
    rows = downloaded(opened, "Download all", tmp_path / "all.csv")
    assert [(image, caption.split()[2]) for image, caption, style in rows if style == "pirate"] == [
        ("p0.jpg", "red"),
        ("drop.jpg", "green"),
        ("paste.jpg", "blue"),
    ]
    opened.get_by_role("button", name="Copy").first.click()
    expect(opened.get_by_role("button", name="Copied")).to_be_visible()
    assert opened.evaluate("navigator.clipboard.readText()") == rows[4][1]


def test_a_correction_survives_a_reload_and_a_new_strength_and_is_exported_as_typed(opened, toy, tmp_path):
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    opened.get_by_role("button", name="Edit", exact=True).first.click()
    opened.keyboard.press("Control+a")
    opened.keyboard.insert_text(text := f'=1+1, "yes" {MARKUP} 🦜')
    opened.reload()
    expect(opened.get_by_label("butler caption of p0.jpg")).to_have_value(text)
    with opened.expect_request("**/v1/captions"):
        opened.get_by_role("slider").press("ArrowRight")
    expect(opened.locator("#status")).to_be_empty()
    with opened.expect_request("**/v1/captions"):
        opened.get_by_role("button", name="Default strength").click()
    expect(opened.locator("#strength-value")).to_have_text("1")
    expect(opened.locator("#status")).to_be_empty()
    assert downloaded(opened, "Export corrections", tmp_path / "mine.csv") == [("p0.jpg", text, "butler")]
    assert "\"'=1+1" in (tmp_path / "mine.csv").read_text()
    opened.get_by_role("button", name="Undo edit").click()
    expect(opened.get_by_role("button", name="Export corrections")).to_be_disabled()


def test_an_export_warns_of_two_photos_with_one_name(opened, toy):
    files = [
        {"name": "IMG.jpg", "mimeType": "image/jpeg", "buffer": (toy.folder / f"p{at}.jpg").read_bytes()}
        for at in (0, 1)
    ]
    opened.set_input_files("#files", files)
    expect(opened.locator(".words")).to_have_count(4)
    opened.get_by_role("button", name="Edit", exact=True).first.click()
    opened.keyboard.insert_text("Mine.")
    opened.get_by_role("button", name="Export corrections").click()
    expect(opened.locator("#problem")).to_contain_text("Several photos are called IMG.jpg")


def test_a_second_tab_does_not_erase_a_correction(opened, toy):
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    expect(opened.locator(".words")).to_have_count(2)
    other = opened.context.new_page()
    other.goto(opened.url)
    expect(other.locator(".words")).to_have_count(2)
    opened.get_by_role("button", name="Edit", exact=True).first.click()
    opened.get_by_label("butler caption").fill("Mine.")
    with other.expect_response("**/v1/captions"):
        other.get_by_role("slider").press("ArrowRight")
    expect(other.locator("#status")).to_be_empty()
    other.reload()
    expect(other.get_by_label("butler caption")).to_have_value("Mine.")


def test_another_model_its_search_and_another_caption_work_by_keyboard_on_a_phone(opened, toy):
    opened.set_viewport_size({"width": 360, "height": 700})
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    opened.get_by_label("Model").press("ArrowDown")
    expect(opened.locator("textarea:visible")).to_have_count(8)
    opened.get_by_label("Find a style").fill("trait 2")
    expect(opened.locator("#styles [aria-pressed=false]")).to_have_count(10)
    opened.get_by_role("button", name="Trait 29").press("Enter")
    expect(opened.get_by_label("Trait 29 caption")).not_to_have_value("")
    expect(opened.get_by_role("heading", name=MARKUP)).to_be_visible()
    with opened.expect_response("**/v1/captions") as answer:
        opened.get_by_role("button", name="Another").last.press("Enter")
    expect(opened.get_by_label("Trait 29 caption")).to_have_value(answer.value.json()["captions"][0]["caption"])
    assert opened.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_asks_for_the_token(page, batcher):
    with served(batcher, local=False, token="secret") as url:
        page.goto(url)
        for token, sign in (("wrong", page.get_by_text("not this server's")), ("secret", page.locator("#drop"))):
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            expect(sign).to_be_visible()


def test_explain_writes_one_file_in_which_a_word_shows_where_3m_looked(page, toy, seeing_model, tmp_path, run):
    photo = shutil.copy(toy.folder / "p0.jpg", tmp_path / f"{MARKUP}.jpg")
    assert run("caption", photo, "-m", seeing_model, "-s", "pirate", "--explain", tmp_path / "why.html").status == 0
    page.goto((tmp_path / "why.html").as_uri())
    expect(page.locator("figcaption")).to_contain_text(MARKUP)
    expect(page.locator("canvas")).to_be_hidden()
    page.locator(".words span").nth(2).hover()
    page.locator(".words span").nth(2).press("ArrowRight")
    expect(page.locator(".pointed")).to_have_text("red")
    word = json.loads(page.locator("#data").text_content())[0]["captions"][0]["attention"]["words"][3]
    shade = page.evaluate("[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 4, 4).data]")[3::4]
    lit = page.locator(".dense span").evaluate_all("(all) => all.map((one) => +one.style.getPropertyValue('--weight'))")
    assert (shade[word["grid"].index(max(word["grid"]))], lit[word["dense"].index(max(word["dense"]))]) == (0, 1)
    assert "3M model" in run("caption", photo, "-m", "base", "--explain", tmp_path / "other.html").err
