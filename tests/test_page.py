"""The page, in real Chromium."""

import base64
import json
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect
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
    expect(opened.get_by_role("button", name="Try again")).to_have_count(0)
    warnings = []
    opened.once("dialog", lambda dialog: warnings.append(dialog.message) or dialog.accept())
    rows = downloaded(opened, "Download all", tmp_path / "all.csv")
    assert "1 photo that failed" in warnings[0]
    assert [(image, caption.split()[2]) for image, caption, style in rows if style == "pirate"] == [
        ("paste.jpg", "blue"),
        ("drop.jpg", "green"),
        ("p0.jpg", "red"),
    ]
    opened.get_by_role("button", name="Copy").first.click()
    expect(opened.get_by_role("button", name="Copied")).to_be_visible()
    assert opened.evaluate("navigator.clipboard.readText()") == rows[0][1]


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
    opened.reload()
    opened.get_by_role("button", name="Redo edit").click()
    expect(opened.get_by_label("butler caption of p0.jpg")).to_have_value(text)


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
    expect(other.get_by_label("butler caption")).to_have_value("Mine.")
    other.get_by_label("butler caption").press("End")
    other.keyboard.type(" Yours.")
    expect(opened.get_by_label("butler caption")).to_have_value("Mine. Yours.")
    other.reload()
    expect(other.get_by_label("butler caption")).to_have_value("Mine. Yours.")
    other.once("dialog", lambda dialog: dialog.accept() if "your corrections" in dialog.message else dialog.dismiss())
    other.get_by_role("button", name="Remove").click()
    expect(opened.locator(".photo")).to_have_count(0)


def test_another_model_its_search_and_another_caption_work_by_keyboard_on_a_phone(opened, toy):
    opened.set_viewport_size({"width": 360, "height": 700})
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    opened.get_by_label("Model").first.press("ArrowDown")
    expect(opened.locator("textarea:visible")).to_have_count(8)
    expect(opened.locator("#styles button")).to_have_count(31)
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


def test_escape_brings_back_the_words_to_point_at(opened, toy):
    opened.set_input_files("#files", toy.folder / "p0.jpg")
    opened.get_by_role("button", name="Edit", exact=True).first.click()
    expect(opened.locator(".words:visible")).to_have_count(1)
    opened.keyboard.press("Escape")
    expect(opened.locator(".words:visible")).to_have_count(2)
    expect(opened.get_by_role("button", name="Edit", exact=True).first).to_be_focused()


@pytest.mark.parametrize("name", ["a.heic", "a.tif"])
def test_a_photo_that_chromium_cannot_show_gets_an_upright_preview(opened, tmp_path, name):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (200, 100)).save(tmp_path / name, exif=exif.tobytes() if name == "a.heic" else exif)
    opened.set_input_files("#files", tmp_path / name)
    expect(opened.locator(".photo img")).to_have_js_property("naturalHeight", 200)


def test_a_photo_that_is_renamed_on_disk_gets_another_caption_and_shows_that_it_is_busy(opened, toy, tmp_path):
    opened.set_input_files("#files", shutil.copy(toy.folder / "p0.jpg", tmp_path))
    expect(opened.locator(".words")).to_have_count(2)
    (tmp_path / "p0.jpg").rename(tmp_path / "other.jpg")
    held = []
    opened.route("**/v1/captions", lambda route: held.append(route))
    opened.get_by_role("button", name="Another").first.click()
    expect(opened.get_by_text("writing…", exact=True)).to_be_visible()
    with opened.expect_response("**/v1/captions") as answer:
        held[0].continue_()
    assert answer.value.ok


def test_the_page_recovers_when_the_server_comes_back(page, batcher, toy):
    with served(batcher) as url:
        page.goto(url)
        expect(page.locator("#drop")).to_be_visible()
        page.set_input_files("#files", toy.folder / "p0.jpg")
        expect(page.locator(".words")).to_have_count(2)
    port = int(url.rpartition(":")[2])
    page.get_by_role("button", name="Another").first.click()
    with page.expect_request("**/v1/captions"):
        page.get_by_role("button", name="Try again").click()
    expect(page.locator(".photo")).to_be_focused()
    page.locator("#model").select_option("traits")
    expect(page.locator("#problem")).to_contain_text("does not answer")
    with served(batcher, port=port):
        expect(page.get_by_label("Trait 00 caption")).not_to_have_value("")
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#model")).to_have_value("traits")


def test_a_correction_that_the_released_page_stored_still_opens(opened, toy):
    """The records as 0.1.0 wrote them."""
    opened.evaluate(
        """async (bytes) => {
        const key = JSON.stringify(["toy", "butler"]);
        const caption = {model: "toy", style: "butler", text: "Old.", strength: null, version: "0123", edit: "Mine."};
        const file = new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0))], "old.jpg");
        const opening = indexedDB.open("threem", 1);
        await new Promise((done) => (opening.onsuccess = done));
        const writing = opening.result.transaction("photos", "readwrite");
        const captions = {[key]: {...caption, edit: undefined}};
        writing.objectStore("photos").put({id: 7, name: "old.jpg", file, captions});
        localStorage.setItem(`correction 7 ${key}`, JSON.stringify({key, caption}));
        localStorage.setItem("settings of toy", JSON.stringify({chosen: ["butler", "pirate"], strength: null}));
        await new Promise((done) => (writing.oncomplete = done));
    }""",
        base64.b64encode((toy.folder / "p0.jpg").read_bytes()).decode(),
    )
    opened.reload()
    expect(opened.locator(".words")).to_contain_text("red")
    expect(opened.get_by_label("butler caption of old.jpg")).to_have_value("Mine.")
