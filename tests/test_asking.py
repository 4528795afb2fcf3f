"""Voices, notes, lengths and frames: from the command line, Python and the API."""

import json
import shutil
import unicodedata

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving import batcher_of, served

import threem
from threem.data.notes import Notes, read_notes
from threem.decoding.interface import Hypothesis
from threem.errors import ConfigError, DataError
from threem.request import Request
from threem.text.lengths import clipped, ends_loosely, fits
from threem.text.notes import wrong_names
from threem.text.signatures import closing_tags, shared_names, without_closing_tags
from threem.writers.local.prompted import PromptedWriter
from threem.writers.local.ranking import Brief, candidate_of


@pytest.fixture
def photo(toy):
    return toy.folder / "p0.jpg"


@pytest.fixture
def requests(monkeypatch):
    """All that the writer was asked."""
    seen, write = [], PromptedWriter.decode

    def noting(self, photos, asked, options):
        seen.extend(asked)
        return write(self, photos, asked, options)

    monkeypatch.setattr(PromptedWriter, "decode", noting)
    return seen


def test_voices_speak_alone_or_after_the_styles(run, prompted_model, photo):
    def styles(*flags):
        return [line["style"] for line in run("caption", photo, "-m", prompted_model, "--format=jsonl", *flags).lines]

    assert styles("--voice", "a pirate", "--voice", "Anxious") == ["a pirate", "Anxious"]
    assert styles("--voice", "a pirate", "-s", "factual") == ["factual", "a pirate"]
    assert "--voice" in run("caption", photo, "-m", prompted_model, "-s", "pirate").err


@pytest.mark.parametrize("flag", ["--voice=a pirate", "--note=Rex", "--candidates=3"])
def test_a_model_that_cannot_names_one_that_can(run, seeing_model, photo, flag):
    done = run("caption", photo, "-m", seeing_model, flag)
    assert (done.status, "-m everyday" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--note", "x" * 201], "limit is 200"),
        (["--voice", "x" * 101], "limit is 100"),
        (["--voice", " "], "empty"),
        (["--max-chars=0"], "1 or more"),
        (["--max-chars=5", "--suffix= #mine"], "no room"),
        (["--notes=absent.csv"], "does not exist"),
        (["--voice=a/b", "--voice=a:b", "--format=sidecar"], "same name"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(run, prompted_model, photo, flags, message):
    done = run("caption", photo, "-m", prompted_model, *flags)
    assert (done.status, message in done.err) == (2, True)


def test_each_photo_gets_its_own_note_and_the_common_one(run, prompted_model, toy, tmp_path, requests):
    table = tmp_path / "notes.csv"
    table.write_bytes("Trip\r\nImage;Note;Style\r\nP0.JPG;Zoë, 3;x\r\np1.jpg;;\r\ngone.jpg;Rex;\r\n".encode("cp1252"))
    photos = [toy.folder / "p0.jpg", toy.folder / "p1.jpg"]
    done = run("caption", *photos, "-m", prompted_model, "-s", "humorous", "--notes", table, "--note", "Lisbon")
    assert [one.note for one in requests] == ["Zoë, 3, Lisbon", "Lisbon"]
    assert (done.status, "gone.jpg" in done.err) == (0, True)


def test_a_row_finds_its_photo_however_it_is_named(tmp_path):
    photos = [str(tmp_path / name) for name in ("a/1.jpg", "b/1.jpg", unicodedata.normalize("NFD", "b/café.png"))]
    rows = [("a\\1.jpg", "first"), (photos[1], "second"), ("Café", "third")]
    (tmp_path / "notes.jsonl").write_text("".join(json.dumps({"image": a, "note": b}) + "\n" for a, b in rows))
    found = read_notes(tmp_path / "notes.jsonl", photos)
    assert [Notes(None, found).of(photo) for photo in photos] == ["first", "second", "third"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,note\n1.jpg,Rex\n", "could be"),
        ("image,note\na/1.jpg,Rex\na/1.jpg,Max\n", "two different notes"),
        ("image,note\na/1.jpg,Rex, in Lisbon\n", "quotes around a note"),
        ("image,caption\na/1.jpg,Rex\n", "image,note"),
        ("note\nRex\n", "one column image"),
    ],
)
def test_an_ambiguous_table_of_notes_is_explained(tmp_path, content, message):
    (tmp_path / "notes.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        read_notes(tmp_path / "notes.csv", ["photos/a/1.jpg", "photos/b/1.jpg"])


def test_the_most_exact_key_of_notes_wins(tmp_path):
    notes = Notes(None, {"1": "stem", tmp_path / "a" / "1.jpg": "path"})
    assert [notes.of(str(tmp_path / name)) for name in ("a/1.jpg", "b/1.jpg", "b/2.jpg")] == ["path", "stem", ""]
    with pytest.raises(ConfigError, match="One note for all"):
        Notes(None, "Rex")


def test_a_run_does_not_resume_under_other_notes(run, prompted_model, toy, tmp_path, monkeypatch):
    flags = [toy.folder / "p0.jpg", "-m", prompted_model, "-o", tmp_path / "out.jsonl"]
    with monkeypatch.context() as patch:
        patch.setattr("threem.outputs.file.File.close", lambda *_, **__: None)
        run("caption", *flags, "--note=Rex")
    assert "other settings" in run("caption", *flags, "--note=Max").err
    assert "Resuming" in run("caption", *flags, "--note=Rex").err


@pytest.mark.parametrize("model", ["prompted_model", "seeing_model"])
def test_every_model_keeps_to_a_length_or_says_that_it_could_not(run, request, photo, model):
    flags = [photo, "-m", request.getfixturevalue(model), "--format=jsonl", "--prefix=» ", "--suffix= #x"]
    roomy, tight = (run("caption", *flags, f"--max-chars={limit}") for limit in (80, 7))
    assert all(line["finished"] for line in roomy.lines)
    assert "unfinished" not in roomy.err
    assert all(line["caption"].startswith("» ") and line["caption"].endswith(" #x") for line in roomy.lines)
    assert max(len(line["caption"]) for line in tight.lines) <= 7
    assert not all(line["finished"] for line in tight.lines)
    assert "unfinished" in tight.err


@given(st.text(), st.integers(1, 5), st.integers(1, 20))
def test_a_clipped_text_fits(text, words, characters):
    assert fits(clipped(text, words, characters), words, characters)


def test_a_sentence_cut_at_a_preposition_is_not_whole():
    assert [ends_loosely(f"Two people are riding {end}") for end in ("horses by.", "horses.")] == [True, False]


def test_the_api_takes_a_voice_a_note_and_a_length(prompted_model, seeing_model, photo, requests):
    with served(batcher_of(new=prompted_model, old=seeing_model)) as url:

        def post(**fields):
            files = {"image": photo.read_bytes()}
            return httpx.post(f"{url}/v1/captions", files=files, data=fields, timeout=60, trust_env=False)

        [answer] = post(voice="a pirate", note="Rex", max_chars=12).json()["captions"]
        assert (answer["style"], requests[0].note, len(answer["caption"]) <= 12) == ("a pirate", "Rex", True)
        assert "limit is 200" in post(note="x" * 201).json()["detail"]
        assert "everyday" in post(model="old", note="Rex").json()["detail"]


def test_a_voice_names_its_sidecar(run, prompted_model, photo, tmp_path):
    shutil.copy(photo, tmp_path)
    run("caption", tmp_path, "-m", prompted_model, "--format=sidecar", "-s", "factual", "--voice", "../a pirate")
    assert sorted(path.name for path in tmp_path.glob("*.txt")) == ["p0.___a pirate.txt", "p0.factual.txt"]


def test_python_takes_one_style_or_one_voice(prompted_model, photo):
    with pytest.raises(ConfigError, match="one style or one voice"):
        threem.Captioner.load(prompted_model).caption(photo, "humorous", voice="a pirate")


@pytest.mark.parametrize(
    ("caption", "wrong"),
    [
        ("Zoë turns 3 at Moss & Fern! #big3", []),
        ("Zoe turns 3 at Moss & Fern! #big3", ["Zoë"]),
        ("Zoë turns 3 at Moss and Fern! #big3", ["Moss & Fern"]),
        ("Zoë, oh Zoë, turns 3 at Moss & Fern!", ["Zoë", "#big3"]),
    ],
)
def test_a_notes_names_must_be_exact_and_once(caption, wrong):
    assert wrong_names(caption, "Zoë, turning 3, Moss & Fern, #big3") == wrong


@pytest.mark.parametrize("name", ["Moss & Fern", "Café du Nord", "Benny's", "The Copper Kettle", "@moss.fern"])
def test_a_shops_name_and_tags_are_found_wherever_they_stand(name):
    forms = ["{} has cake today.", "Visit {} for tea!", "Today I bake at {}, as ever.", "Today is slow, says {}."]
    lines = [f"{form.format(name)} #shop #local #day{at}" for at, form in enumerate(forms)]
    assert closing_tags(lines) == "#shop #local"
    assert shared_names([without_closing_tags(line) for line in lines]) == [name]


def test_no_keyword_is_repeated():
    brief = Brief(Request(0, "keywords", "Lisbon"), None, "", None, True)
    written = "jeans, blue jeans, baseball cap, cap, Boxes, box, red, lisbon."
    assert candidate_of(written, Hypothesis((), 0.0, True), brief).text == "Lisbon, jeans, baseball cap, Boxes, red"
