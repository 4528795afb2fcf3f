"""`tag --undo` and `--redo`, and photos that threem 0.2 tagged."""

import shutil
from pathlib import Path

import pytest
from chat_server import says
from tagging import DEVELOPED, OURS, contents, differences, exiftool, needs_exiftool, read

pytestmark = needs_exiftool

RELEASED = Path(__file__).parent / "released-tags"  # a photo, and the sidecar that threem 0.2 gave it
PLACES = pytest.mark.parametrize(("flags", "name"), [([], "beach.jpg.xmp"), (["--embed"], "beach.jpg")])


def edit(path, *changes):
    exiftool("-overwrite_original", *changes, path)


def say_something_else(server):
    server.replies = [lambda asked: says("cat, dog, grass" if "keywords" in asked.text else "New.")]


@PLACES
def test_undo_leaves_the_folder_as_it_was_and_loads_no_model(tag, run, photo, flags, name):
    before = contents(photo.parent)
    tag(*flags)
    tagged = contents(photo.parent)
    assert OURS["XMP-dc:Title"] in run("tag", photo.parent, "--undo", "--dry-run").out
    assert contents(photo.parent) == tagged
    assert run("tag", photo.parent, "--undo", "-m", "no-such-model").status == 0
    assert contents(photo.parent) == before


def test_undo_puts_back_what_overwrite_replaced_however_often(tag, photo, server):
    (sidecar := photo.with_name("beach.xmp")).write_text(DEVELOPED)
    before = read(sidecar)
    tag("--overwrite")
    say_something_else(server)
    tag("--overwrite")
    assert read(sidecar)["XMP-dc:Title"] == "New."
    assert tag("--undo").status == 0
    assert read(sidecar) == before


@PLACES
def test_undo_leaves_what_a_person_changed_or_added(tag, photo, flags, name):
    tag(*flags)
    edit(
        photo.with_name(name),
        "-XMP-dc:Title=Mine",
        "-Subject+=Ana",
        "-TagsList-=dog",
        "-TagsList+=Pets/dog",
        "-XMP:Rating=2",
    )
    assert tag("--undo").status == 0
    left = {key: value for key, value in read(photo.with_name(name)).items() if key.startswith("XMP")}
    assert left == {
        "XMP-dc:Title": "Mine",
        "XMP-dc:Subject": ["dog", "Ana"],
        "XMP-digiKam:TagsList": ["Pets/dog"],
        "XMP-xmp:Rating": 2,
    }


@PLACES
def test_redo_writes_again_only_what_is_still_the_models(tag, photo, server, flags, name):
    tag(*flags)
    edit(photo.with_name(name), "-XMP-dc:Title=Mine", "-AltTextAccessibility=", "-Subject-=dog", "-TagsList-=dog")
    say_something_else(server)
    assert tag("--redo").status == 0
    expected = {"XMP-dc:Title": "Mine", "XMP-dc:Description": "New.", "XMP-iptcCore:AltTextAccessibility": None}
    assert not differences(photo.with_name(name), expected | {"XMP-dc:Subject": ["cat", "grass"]})


def test_overwrite_drops_the_models_old_keywords_and_keeps_a_persons(tag, photo, server):
    edit(photo, "-Subject=Dog")
    tag()
    server.replies = [says("cat")]
    tag("--overwrite")
    assert read(photo.with_name("beach.jpg.xmp"))["XMP-dc:Subject"] == ["Dog", "cat"]


def test_redo_tags_no_new_photo(tag, photo):
    assert tag("--redo").status == 0
    assert list(contents(photo.parent)) == ["beach.jpg"]


def test_only_one_way_of_going_back_is_taken(tag, photo):
    assert tag("--undo", "--overwrite").status == 2


@pytest.mark.parametrize("flag", ["--undo", "--redo"])
def test_it_cannot_tell_what_threem_0_2_wrote(tag, tmp_path, flag):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    before = read(tmp_path / "a.jpg.xmp")
    done = tag(flag)
    assert done.status == 3
    assert "cannot tell" in done.err
    assert read(tmp_path / "a.jpg.xmp")["XMP-dc:Title"] == before["XMP-dc:Title"]


def test_a_sidecar_of_threem_0_2_counts_as_done_and_gets_what_it_hid(tag, tmp_path, server):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    sidecar = tmp_path / "a.jpg.xmp"
    before = read(sidecar)
    assert "XMP-xmp:Rating" not in before
    assert "tagged already" in tag().err
    assert not server.asked
    mended = read(sidecar)
    assert (mended["XMP-xmp:Rating"], mended["XMP-dc:Rights"], mended["XMP-dc:Title"]) == (
        5,
        "Ana",
        before["XMP-dc:Title"],
    )
    assert set(mended["XMP-digiKam:TagsList"]) == {"Style/B|W", "dog", "grass"}
    assert mended["XMP-lr:HierarchicalSubject"] == ["Style|B/W", "dog", "grass"]
    edit(sidecar, "-XMP:Rating=")
    tag()
    assert "XMP-xmp:Rating" not in read(sidecar)


def test_a_correction_is_not_left_behind_the_models_copy_for_immich(tag, photo):
    edit(photo, "-ImageDescription=oznor")
    tag()
    edit(sidecar := photo.with_name("beach.jpg.xmp"), "-XMP-dc:Description=My fix", "-TagsList-=dog")
    tag("--redo")
    assert not differences(sidecar, {"XMP-tiff:ImageDescription": "My fix", "XMP-digiKam:TagsList": ["grass"]})


def test_keywords_that_were_all_removed_are_not_embedded_later(tag, photo):
    tag()
    edit(photo.with_name("beach.jpg.xmp"), "-Subject=", "-TagsList=")
    tag("--embed")
    assert not differences(photo, {"XMP-dc:Title": OURS["XMP-dc:Title"], "XMP-dc:Subject": None})
