"""The bundled model on real photos, through `Captioner` and `threem caption`."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from threem import Captioner
from threem.data import read_data
from threem.errors import ConfigError, DataError, PhotoError
from threem.outputs import file as outputs
from threem.store.manifest import BUNDLED, read_manifest

ROOT = Path(__file__).parents[1]
PHOTOS = [ROOT / "src/threem/samples" / f"{name}.jpg" for name in ("astronaut", "cameraman", "cat")]
STYLES = ["factual", "humorous", "romantic"]


@pytest.fixture(scope="module")
def captioner():
    return Captioner.load("flickrstyle-3m", device="cpu", precision="fp32")


@pytest.fixture(scope="module")
def captions(captioner):
    return list(captioner.caption_many(PHOTOS))


@pytest.fixture
def caption(run, captions):
    """The command, on photos whose features are cached by now."""
    return lambda *arguments: run("caption", "-m", "flickrstyle-3m", "--device=cpu", "--precision=fp32", *arguments)


@pytest.fixture
def album(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    for photo, name in zip(PHOTOS, ("=1+1.jpg", "b é.JPG", "sub/c.jpeg"), strict=False):
        shutil.copy(photo, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_card_shows_what_the_model_says(captions):
    readme = (ROOT / "src/threem/weights/flickrstyle-3m/README.md").read_text()
    assert [(one.index, one.style) for one in captions] == [
        (at, style) for at in range(len(PHOTOS)) for style in STYLES
    ]
    assert [one.text for one in captions if one.style != "factual" and one.text not in readme] == []


def test_the_bundled_model_is_small_and_records_its_preprocessing():
    config = read_manifest(BUNDLED / "flickrstyle-3m").config
    features = config.features
    assert (features.backbone, len(features.describer_revision)) == ("describer", 40)
    assert config.model.use_text
    assert sum(file.stat().st_size for file in (BUNDLED / "flickrstyle-3m").iterdir()) < 20e6


def test_a_path_bytes_and_an_image_give_the_caption_that_the_batch_gave(captioner, captions):
    with Image.open(PHOTOS[0]) as image:
        for photo in (PHOTOS[0], str(PHOTOS[0]), PHOTOS[0].read_bytes(), image):
            assert captioner.caption(photo, style="ROMANTIC").text == captions[2].text
    assert captioner.caption(PHOTOS[0]).style == "factual"


def test_threads_share_a_captioner(captioner, captions):
    with ThreadPoolExecutor(4) as pool:
        again = pool.map(lambda one: captioner.caption(one.image, one.style).text, captions)
    assert list(again) == [one.text for one in captions]


def test_many_is_lazy_and_checks_its_options_at_once(captioner, captions):
    def endless():
        while True:
            yield PHOTOS[0]

    assert next(captioner.caption_many(endless(), "factual")).text == captions[0].text
    with pytest.raises(ConfigError, match="Did you mean beam"):
        captioner.caption_many(endless(), beams=3)
    with pytest.raises(PhotoError, match=r"nowhere\.jpg"):
        captioner.caption("nowhere.jpg")


def test_the_decoding_flags(caption, captions):
    def texts(*flags):
        return [line["caption"] for line in caption(*PHOTOS, "-s", "romantic", "--format=jsonl", *flags).lines]

    word = max(re.findall(r"\w+", captions[2].text), key=len)
    assert all(word.lower() not in re.findall(r"\w+", text.lower()) for text in texts("--ban", word.upper()))
    assert max(len(text.split()) for text in texts("--max-words", 4)) == 4
    assert len(set(texts("-n", 7)[:7])) == 7
    assert texts("--sample", "--seed", 1, "-n", 2) == texts("--sample", "--seed", 1, "-n", 2)
    assert texts("--sample", "--seed", 1) != texts("--sample", "--seed", 2)
    assert texts("--strength", 1) != texts("--strength", 3)
    assert texts("--strength", 0) == [one.text for one in captions[::3]]


def test_every_format_reads_back_as_the_same_captions(caption, album):
    expected = [(line["image"], line["caption"], line["style"]) for line in caption(".", "--format=jsonl").lines]
    assert [image for image, _, _ in expected[::3]] == ["=1+1.jpg", "b é.JPG", "sub/c.jpeg"]
    for form in ("jsonl", "csv", "coco"):
        assert caption(".", "--format", form, "-o", f"out.{form}").status == 0
        assert [row[:3] for row in read_data(f"out.{form}").rows] == expected
    assert next(csv.DictReader(io.StringIO((album / "out.csv").read_text())))["image"] == "'=1+1.jpg"
    assert json.loads((album / "out.coco").read_text())[1]["image_id"] == "=1+1"
    caption(".", "--format", "sidecar")
    with pytest.raises(DataError, match=r"both as sidecars and in out\.csv, out\.jsonl"):
        read_data(album)
    for file in album.glob("out.*"):
        file.unlink()
    assert [row[:3] for row in read_data(album).rows] == expected


def test_nothing_is_replaced_without_the_flag(caption, album):
    for name in ("out.txt", "sub/c.txt"):
        (album / name).write_text("mine")
    assert caption("sub", "-o", "out.txt").status == 2
    assert "--overwrite" in caption("sub", "--format=sidecar", "-s", "factual").err
    assert {(album / name).read_text() for name in ("out.txt", "sub/c.txt")} == {"mine"}
    caption("sub", "-o", "out.txt", "--overwrite")
    caption("sub", "--format=sidecar", "-s", "factual", "--overwrite")
    assert (album / "sub/c.txt").read_text().strip() in (album / "out.txt").read_text()


@pytest.mark.parametrize(("form", "again"), [("csv", []), ("coco", ["--overwrite"])])
def test_an_interrupted_run_goes_on_where_it_stopped(caption, album, monkeypatch, form, again):
    caption(".", "--format", form, "-o", "whole")
    write, written = outputs.File.write, []

    def failing(self, records):
        written.append(records[0]["image"])
        if len(written) == 2:
            raise KeyboardInterrupt
        write(self, records)

    monkeypatch.setattr(outputs.File, "write", failing)
    assert caption(".", "--format", form, "-o", "out").status == 1
    assert "other settings" in caption(".", "--format", form, "-o", "out", "--beam", 2).err
    assert "other photos" in caption("sub", "--format", form, "-o", "out").err
    assert "Resuming: 1 of 3" in caption(".", "--format", form, "-o", "out", *again).err
    assert written == ["=1+1.jpg", "b é.JPG", "b é.JPG", "sub/c.jpeg"]
    assert [row[:3] for row in read_data("out").rows] == [row[:3] for row in read_data("whole").rows]
    assert not (album / "out.unfinished").exists()


def test_on_error_is_told_which_photo_failed(captioner):
    errors = []
    assert not list(captioner.caption_many([b"text", "nowhere.jpg"], on_error=errors.append))
    assert [(error.image, error.index) for error in errors] == [(None, 0), ("nowhere.jpg", 1)]


def test_a_bad_photo_is_named_and_the_rest_go_on(caption, album):
    (album / "half.jpg").write_bytes(PHOTOS[0].read_bytes()[:3000])
    result = caption(".", "--format=jsonl")
    assert (result.status, len(result.lines), "half.jpg" in result.err) == (3, 9, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.jpg"], "nowhere.jpg"),
        ([".", "-s", "romantik"], "Did you mean romantic"),
        ([".", "--beam", "0"], "beam"),
        ([".", "--ban", "hot dog"], "one word"),
        ([".", "--device", "abacus"], "abacus"),
        ([".", "-o", "sub"], "is a folder"),
    ],
)
def test_bad_input_is_named(caption, album, arguments, message):
    result = caption(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_info(run):
    said = run("info", "-m", "flickrstyle-3m").out
    assert all(word in said for word in (*STYLES, "3m", "research use only", "5,600 photos", "CIDEr-D"))


@pytest.mark.parametrize(("arguments", "heavy"), [(["--help"], "numpy"), (["info"], "torch")])
def test_light_commands_import_nothing_heavy(arguments, heavy):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "threem", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert f" {heavy}\n" not in done.stderr


def test_namesakes_get_sidecars_of_their_own_which_evaluate_reads(caption, album, run):
    shutil.copy(PHOTOS[0], album / "sub/c.png")
    for name in ("sub/c.jpeg", "sub/c.png"):
        caption(name, "--format=sidecar", "-s", "factual")
    assert sorted(file.name for file in album.rglob("*.txt")) == ["c.jpeg.txt", "c.png.txt"]
    flags = ["-m", "flickrstyle-3m", "--precision=fp32", "--metrics=rouge_l", "--format=json"]
    assert run("evaluate", "sub", *flags).json["styles"]["factual"]["rouge_l"] == pytest.approx(100)


def test_the_outputs_of_shards_join_into_the_whole_runs(caption, album):
    whole = caption(".", "--format=jsonl").lines
    for index in range(1, 5):  # one more than there are photos
        assert caption(".", f"--shard={index}/4", "-o", f"{index}.jsonl").status == 0
    joined = [json.loads(line) for index in range(1, 5) for line in Path(f"{index}.jsonl").read_text().splitlines()]
    assert joined == [line | {"logprob": pytest.approx(line["logprob"], abs=1e-3)} for line in whole]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [(["caption", "a.jpg", "--stlye", "x"], "Did you mean --style"), (["info", "mine"], "with -m")],
)
def test_a_slip_in_the_arguments_gets_a_hint(run, capsys, arguments, hint):
    with pytest.raises(SystemExit, match="2"):
        run(*arguments)
    assert hint in capsys.readouterr().err
