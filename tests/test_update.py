"""`caption` in a pipeline: --update, extensions and trigger words."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from chat_server import says

from threem.data import read_data


@pytest.fixture
def caption(run, server, toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()

    def caption(photos, *flags):
        for index in range(photos):
            shutil.copy(toy.folder / f"p{index}.jpg", "photos")
        return run("caption", "photos", *server.flags, "-s", "title", *flags)

    return caption


@pytest.mark.parametrize("name", ["out.txt", "out.jsonl", "out.csv", "out.json"])
def test_update_keeps_edits_and_adds_what_is_lacking(caption, server, name):
    caption(1, "-o", name, "--update")
    edited = Path(name).read_bytes().replace(b"A dog stands on grass.", b"Mine")
    Path(name).write_bytes(edited)
    server.replies = [says("Newer")]
    assert caption(2, "-o", name, "--update", "-s", "factual").status == 0
    updated = Path(name).read_bytes()
    assert updated.startswith(edited.removesuffix(b"\n]\n"))
    assert (updated.count(b"Mine"), updated.count(b"Newer")) == (1, 3)
    assert name == "out.txt" or len(read_data(name).rows) == 4
    server.asked.clear()
    assert (caption(2, "-o", name, "--update").status, Path(name).read_bytes(), server.asked) == (0, updated, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_update_follows_a_table_that_a_spreadsheet_saved(caption, server, encoding):
    Path("out.csv").write_bytes("Caption;posted;Image;Style\r\nCafé;yes;photos/p0.jpg;Title".encode(encoding))
    server.replies = [says("=Thé; or not")]
    assert caption(2, "-o", "out.csv", "--update").status == 0
    with open("out.csv", encoding=encoding, newline="") as file:
        assert list(csv.reader(file, delimiter=";"))[1:] == [
            ["Café", "yes", "photos/p0.jpg", "Title"],
            ["'=Thé; or not", "", "photos/p1.jpg", "title"],
        ]


@pytest.mark.parametrize(
    "content", ['{"image": "photos/p0.jpg", "sty', "notes", json.dumps({"image": "moved/p0.jpg", "style": "title"})]
)
def test_update_leaves_a_file_that_it_cannot_match(caption, content):
    Path("out.jsonl").write_text(content)
    assert (caption(1, "-o", "out.jsonl", "--update").status, Path("out.jsonl").read_text()) == (2, content)


@pytest.mark.parametrize("name", ["a.xmp", "a.XLSX", "a.html", "a.tsv", "a.yaml", "a.pdf", "a.jpg", "a.jsonl.gz"])
def test_plain_text_never_goes_under_another_formats_name(caption, name):
    done = caption(1, "-o", name)
    assert (done.status, "does not write" in done.err, Path(name).exists()) == (2, True, False)


@pytest.mark.parametrize(
    "flags", [["-o", "a.log"], ["-o", "a"], ["-o", "a.part1"], ["-o", "a.ndjson", "--format=jsonl"]]
)
def test_other_names_still_work(caption, flags):
    assert caption(1, *flags).status == 0


def test_a_training_set_gets_its_trigger_word(caption):
    caption(1, "--prefix", "zwx, ", "--format=sidecar")
    assert Path("photos/p0.txt").read_text() == "zwx, A dog stands on grass.\n"
