"""The default model's voices on whole albums, through each interface."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from serving import batcher_of, served

import threem
from threem.album import Album
from threem.lines.library import open_library
from threem.lines.matching import SceneMatcher
from threem.metadata.xmp import Packet
from threem.outputs.file import File
from threem.outputs.sidecars import Sidecars
from threem.pretrained import siglip
from threem.runtime import Runtime
from threem.store.manifest import LIBRARY_VOICES

SAMPLES = Path(threem.__file__).parent / "samples"
CAT = SAMPLES / "cat.jpg"
VOICES = ["-s", "humorous", "-s", "promotional"]


def burst(source, folder, count):
    """Photos of one subject, each a little different."""
    folder.mkdir(exist_ok=True)
    image = Image.open(source)
    for at in range(count):
        image.crop((at, at % 7, image.width - at % 5, image.height - at)).save(folder / f"{at:02}.jpg")
    return folder


def lineage_of(scene):
    library = open_library()
    return [one.name for one in library.lineage(library.scenes[scene])]


def assert_no_echo(texts):
    album = Album()
    for text in texts:
        assert album.last_use(text) is None, text
        album.add(text)


@pytest.fixture(scope="module")
def captioner():
    return threem.Captioner.load()


@pytest.fixture(scope="module")
def cats(tmp_path_factory):
    return burst(CAT, tmp_path_factory.mktemp("cats"), 6)


def test_the_towers_equal_those_of_transformers():
    from transformers import SiglipModel

    stock = SiglipModel.from_pretrained(siglip.REPOSITORY, revision=siglip.REVISION)
    image = Image.open(CAT).convert("RGB")
    pixels = torch.tensor(np.array(image.resize((224, 224), Image.Resampling.BILINEAR))).permute(2, 0, 1) / 127.5 - 1
    a_cat = [235250, 4401, 1] + [0] * 61
    with torch.no_grad():
        theirs = stock(input_ids=torch.tensor([a_cat]), pixel_values=pixels[None])
    runtime = Runtime.choose("cpu", "fp32")
    assert siglip.embed_images(siglip.load_image_tower(runtime), [image], runtime) == pytest.approx(
        theirs.image_embeds.numpy(), abs=1e-4
    )
    plain, as_photo = siglip.embed_texts(["A cat", "this is a photo of a cat."])
    assert plain == pytest.approx(theirs.text_embeds[0].numpy(), abs=1e-4)
    matcher = SceneMatcher(open_library())
    stored = matcher.embeddings[[scene.name for scene in matcher.scenes].index("a cat")]
    assert stored @ (plain + as_photo) / np.linalg.norm(plain + as_photo) > 0.999


def test_40_photos_of_one_cat_get_40_cat_lines_in_each_voice(captioner, tmp_path):
    said = list(captioner.caption_many(burst(CAT, tmp_path, 40), LIBRARY_VOICES))
    assert len(said) == 280
    assert_no_echo(one.text for one in said)
    assert {lineage_of(one.scene)[-1] for one in said} == {"a cat"}
    assert all(one.finished and one.as_record()["logprob"] < 0 for one in said)


def test_a_voice_loads_no_language_model():
    code = (
        "import sys, threem; threem.Captioner.load().caption(sys.argv[1], 'poetic'); "
        "print([name for name in ('threem.pretrained.smolvlm', 'transformers', 'timm') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, CAT], text=True) == "[]\n"


def test_noise_gets_no_line_about_something_else(captioner):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8))
    scene = open_library().scenes[captioner.caption(noise, "humorous").scene]
    assert scene.name == "any photo" or scene.file.stem == "sky-and-weather"  # which has the textures and blurs


def test_every_flag_bears_on_a_chosen_line(captioner):
    def say(**options):
        return captioner.caption(CAT, "romantic", **options)

    usual = say()
    assert len({one.text for one in captioner.caption_many(CAT, "romantic", n=8)}) == 8
    assert len({say(sample=True, seed=seed).text for seed in range(8)}) > 3
    assert say(strength=20).text != say(strength=0.1).text
    assert say(ban=[usual.text.split()[1].strip(",.")]).text != usual.text
    assert say(note="Zoë Okonkwo, 3rd birthday").text == f"Zoë Okonkwo, 3rd birthday. {usual.text}"
    short = say(max_chars=50, suffix=" #cat")
    assert short.finished
    assert len(short.text) <= 50
    assert say(beam=2, candidates=9).text == usual.text


@pytest.mark.parametrize("asked", [{"style": "cheerful"}, {"style": "promotional"}, {"voice": "a pirate"}])
def test_a_solemn_note_makes_every_voice_respectful(captioner, asked):
    caption = captioner.caption(CAT, note="Biscuit, who passed away today", **asked)
    assert caption.scene == "a loss"
    assert caption.text.removeprefix("Biscuit, who passed away today. ") in open_library().scenes["a loss"].lines(
        "respectful"
    )


@pytest.mark.parametrize(("output", "flags"), [(File, ["-o", "out.jsonl"]), (Sidecars, ["--format=sidecar"])])
def test_a_resumed_run_equals_an_unbroken_one(run, cats, tmp_path, monkeypatch, output, flags):
    def results(name, stop_at=None):
        def write(self, records):
            if records[0]["image"].endswith(str(stop_at)):
                raise KeyboardInterrupt
            whole(self, records)

        monkeypatch.chdir(shutil.copytree(cats, tmp_path / name))
        with monkeypatch.context() as patch:
            patch.setattr(output, "write", write)
            assert (run("caption", ".", *VOICES, "--prefix=Hi! ", *flags).status == 0) == (stop_at is None)
        if stop_at:
            assert run("caption", ".", *VOICES, "--prefix=Hi! ", *flags).status == 0
        return {path.name: path.read_bytes() for path in Path().iterdir()}

    whole = output.write
    assert results("broken", "03.jpg") == results("unbroken")


def test_update_avoids_the_lines_that_the_file_has(run, cats, tmp_path):
    table = tmp_path / "out.csv"
    for photo in sorted(cats.iterdir()):
        assert run("caption", photo, *VOICES, "--note=Tom", "-o", table, "--update").status == 0
    with table.open(newline="") as file:
        captions = [row["caption"] for row in csv.DictReader(file)]
    assert len(captions) == 12
    assert_no_echo(captions)


def test_adding_a_style_uses_up_no_line_of_the_others(run, cats, tmp_path):
    def humorous(*styles):
        output = tmp_path / f"{len(styles)}.jsonl"
        run("caption", cats / "00.jpg", "-s", "humorous", "-o", output)
        run("caption", cats, *styles, "-o", output, "--update")
        return [
            row["caption"] for row in map(json.loads, output.read_text().splitlines()) if row["style"] == "humorous"
        ]

    assert humorous(*VOICES) == humorous("-s", "humorous")


def test_tag_avoids_the_lines_of_photos_that_it_did_before_and_can_be_undone(run, cats, tmp_path):
    for name in ("00.jpg", "01.jpg"):
        shutil.copy(CAT, tmp_path / name)
        done = run("tag", tmp_path, "-s", "humorous")
        assert done.status == 0
        assert "scene" in done.out
    packets = [Packet(path.read_bytes()) for path in tmp_path.glob("*.xmp")]
    assert len({packet.values("dc:description")[0] for packet in packets}) == 2
    assert all("cat" in " ".join(packet.values("dc:subject")) for packet in packets)
    assert run("tag", tmp_path, "--undo").status == 0
    assert not list(tmp_path.glob("*.xmp"))


def test_alt_describes_a_photo_and_lists_a_chart(run, tmp_path):
    chart = Image.new("RGB", (500, 360), "white")
    draw = ImageDraw.Draw(chart)
    draw.line([(50, 20), (50, 320), (480, 320)], "black", 2)
    draw.text((200, 8), "Sales by quarter", "black")
    for at, height in enumerate((90, 170, 130, 260)):
        draw.rectangle((80 + 100 * at, 319 - height, 140 + 100 * at, 319), "steelblue")
        draw.text((102 + 100 * at, 330), f"Q{at + 1}", "black")
        draw.text((22, 315 - 90 * at), str(50 * at), "black")
    chart.save(tmp_path / "b.png")
    shutil.copy(CAT, tmp_path / "a.jpg")
    (tmp_path / "post.md").write_text("![](a.jpg)\n\n![](b.png)\n")
    done = run("alt", tmp_path, "--write")
    assert done.status == 3
    assert "post.md:3: b.png looks like a" in done.err
    first, _, second = (tmp_path / "post.md").read_text().splitlines()
    assert "cat" in first
    assert second == "![](b.png)"


def test_the_api_and_the_page_avoid_what_the_album_has(page, cats):
    with served(batcher_of(everyday="everyday")) as url:

        def post(**fields):
            data = {"style": "dramatic", **fields}
            answer = httpx.post(
                f"{url}/v1/captions", files={"image": CAT.read_bytes()}, data=data, trust_env=False, timeout=60
            )
            return answer.json()["captions"][0]

        first = post()
        assert lineage_of(first["scene"])[-1] == "a cat"
        assert post() == first
        assert post(avoid=f"Something else\n{first['caption']}")["caption"] != first["caption"]

        page.goto(url)
        page.get_by_role("button", name="factual", exact=True).click()
        page.set_input_files("#files", sorted(cats.iterdir()))
        boxes = page.get_by_label("humorous caption of")
        expect(boxes.locator("visible=true")).to_have_count(6, timeout=60_000)
        expect(page.locator("#status")).to_be_empty(timeout=60_000)
        seen = [box.input_value() for box in boxes.all()]
        for _ in range(3):
            before = boxes.first.input_value()
            page.get_by_role("button", name="Another").first.click()
            expect(boxes.first).not_to_have_value(before)
            seen.append(boxes.first.input_value())
        assert_no_echo(seen)
        expect(page.get_by_role("heading", name="humorous").first).to_contain_text("for a")


def test_info_lists_promotional_as_a_chosen_style(run):
    styles = json.loads(run("info", "--format=json").out)["styles"]
    assert [style["name"] for style in styles if style["chosen"]] == list(LIBRARY_VOICES)
