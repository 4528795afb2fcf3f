"""`threem tag`: what it writes, and where."""

import errno
import os
import subprocess
import sys

import pytest
from chat_server import says
from PIL import Image, ImageCms
from tagging import DEVELOPED, OURS, contents, differences, exiftool, needs_exiftool, picture, read, save_dng

import threem
from threem.photos.loading import load_photo

pytestmark = needs_exiftool


@pytest.mark.parametrize(("flags", "name"), [([], "beach.jpg.xmp"), (["--naming=stem"], "beach.xmp")])
def test_a_new_sidecar_has_every_field_and_the_photo_is_untouched(tag, photo, flags, name):
    before = photo.read_bytes()
    assert tag(*flags).status == 0
    assert not differences(photo.with_name(name), OURS)
    assert (set(contents(photo.parent)), photo.read_bytes()) == ({"beach.jpg", name}, before)


@pytest.mark.parametrize("name", ["beach.jpg.xmp", "beach.xmp", "beach.XMP"])
def test_an_existing_sidecar_is_merged_into(tag, photo, name):
    sidecar = photo.with_name(name)
    sidecar.write_text(DEVELOPED, newline="\r\n")
    sidecar.chmod(0o640)
    before = read(sidecar)
    assert tag().status == 0
    keywords = {
        "XMP-dc:Subject": ["Porto", "Dog", "grass"],
        "XMP-lr:HierarchicalSubject": ["Places|Porto", "Dog", "grass"],
        "XMP-digiKam:TagsList": ["Places/Porto", "Dog", "grass"],
    }
    assert not differences(sidecar, OURS | before | keywords)
    assert (len(contents(photo.parent)), sidecar.stat().st_mode & 0o777) == (2, 0o640)
    assert tag("--overwrite", "--voice=a pirate").status == 0
    assert not differences(
        sidecar, before | keywords | {"XMP-dc:Title": OURS["XMP-dc:Title"], "XMP-dc:Description": "Arr!"}
    )


@pytest.mark.parametrize("content", [DEVELOPED[:900].encode(), b"<notes/>", b"\xff\xfeh\0i\0", b"<!DOCTYPE x><x/>"])
def test_a_sidecar_that_cannot_be_parsed_is_named_and_left_alone(tag, photo, content):
    picture().save(photo.with_name("other.png"))
    photo.with_name("beach.xmp").write_bytes(content)
    done = tag()
    assert (done.status, "beach.xmp" in done.err) == (3, True)
    assert contents(photo.parent)["beach.xmp"] == content
    assert set(contents(photo.parent)) == {"beach.jpg", "beach.xmp", "other.png", "other.png.xmp"}


def test_what_exiv2_would_drop_from_a_sidecar_stays(tag, photo):
    windows = 'xmlns:MicrosoftPhoto="http://ns.microsoft.com/photo/1.0" MicrosoftPhoto:Rating="75" xmp:Rating'
    sidecar = photo.with_name("beach.xmp")
    sidecar.write_text(DEVELOPED.replace("xmp:Rating", windows).replace("<dc:title>", "<!-- mine --><dc:title>"))
    assert tag().status == 0
    assert 'MicrosoftPhoto:Rating="75"' in sidecar.read_text()
    assert "<!-- mine -->" in sidecar.read_text()


@pytest.mark.parametrize("text", ["Oma Müller, 1974", "SAMSUNG factory visit", "<p>Our wedding</p>"])
@pytest.mark.parametrize("names", [("IPTC:Caption-Abstract", "IPTC:Keywords"), ("XPComment", "XPKeywords")])
def test_a_new_sidecar_does_not_hide_what_is_inside_the_photo(tag, photo, names, text):
    exiftool("-overwrite_original", f"-{names[0]}={text}", f"-{names[1]}=Köln", photo)
    tag()
    theirs = {"XMP-dc:Description": text, "XMP-digiKam:TagsList": ["Köln", "dog", "grass"]}
    assert not differences(photo.with_name("beach.jpg.xmp"), theirs)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "é 猫.JPG"])
def test_embedding_changes_nothing_else(tag, tmp_path, name):
    photo = tmp_path / name
    picture().save(photo, icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    marks = ["-Artist=Ana", "-Orientation#=6", "-GPSLatitude=41.1", "-XMP:Rating=5", "-ImageDescription=SONY DSC"]
    exiftool("-overwrite_original", *marks, photo)
    photo.chmod(0o604)
    before, pixels = read(photo), load_photo(photo)
    assert tag("--embed").status == 0
    assert not differences(photo, before | OURS)
    assert (load_photo(photo), photo.stat().st_mode & 0o777, list(contents(tmp_path))) == (pixels, 0o604, [name])
    assert "tagged already" in tag("--embed").err


def test_embedding_keeps_a_jpegs_scan_and_the_video_after_it(tag, photo):
    photo.write_bytes(photo.read_bytes() + b"motion photo")
    scan = photo.read_bytes().partition(b"\xff\xda")[2]
    assert tag("--embed").status == 0
    assert photo.read_bytes().endswith(scan)


def test_embedding_keeps_iptc_in_its_own_order(tag, photo):
    iptc = b"\x1c\x02\x5a\0\5Porto\x1c\x02\x19\0\3sea"
    block = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + len(iptc).to_bytes(4) + iptc
    photo.write_bytes(b"\xff\xd8\xff\xed" + (len(block) + 2).to_bytes(2) + block + photo.read_bytes()[2:])
    assert tag("--embed").status == 0
    assert block in photo.read_bytes()
    assert read(photo)["XMP-dc:Subject"] == ["sea", "dog", "grass"]


def test_embedded_xmp_is_merged_into_as_it_stands(tag, tmp_path):
    picture().save(tmp_path / "a.webp", xmp=DEVELOPED.encode())
    before = {key: value for key, value in read(tmp_path / "a.webp").items() if "Subject" not in key}
    assert tag("--embed").status == 0
    assert not differences(tmp_path / "a.webp", before)


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_embedding_keeps_a_trailer_and_merges_into_an_existing_sidecar(tag, tmp_path, name):
    picture().save(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b"trailer")
    (tmp_path / "a.xmp").touch()
    assert tag("--embed").status == 0
    assert (tmp_path / name).read_bytes().count(b"trailer") == 1
    assert not differences(tmp_path / "a.xmp", OURS)


def test_a_photo_with_an_unfinished_caption_is_left_for_a_later_run(tag, photo, server):
    server.replies = [says("A dog stands on the", "length")]
    assert (tag().status, list(contents(photo.parent))) == (3, ["beach.jpg"])


def test_no_page_of_a_tiff_is_lost(tag, tmp_path):
    picture().save(tmp_path / "a.tif", save_all=True, append_images=[picture()] * 14)
    tag("--embed")
    assert Image.open(tmp_path / "a.tif").n_frames == 15


def test_a_full_disk_leaves_the_photo_whole(tag, photo, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(photo.parent)
    monkeypatch.setattr(os, "fsync", full)
    done = tag("--embed")
    assert (done.status, "beach.jpg" in done.err, contents(photo.parent)) == (1, True, before)


def test_a_read_only_photo_is_skipped(tag, photo):
    photo.chmod(0o444)
    before = contents(photo.parent)
    assert (tag("--embed").status, contents(photo.parent)) == (3, before)


@pytest.mark.parametrize("flags", [[], ["--embed"]])
def test_a_dry_run_shows_and_writes_nothing(tag, photo, flags):
    before = contents(photo.parent)
    assert "dog, grass" in tag("--dry-run", *flags).out
    assert contents(photo.parent) == before


def test_a_second_run_does_only_the_new_photos_and_loads_no_model(tag, run, photo, server, monkeypatch):
    tag()
    picture().save(photo.with_name("new.jpg"))
    assert ("new.jpg" in (out := tag().out), "beach.jpg" in out) == (True, False)
    monkeypatch.setattr("threem.writers.sources.ModelSource.load", None)
    assert threem.tag(photo.parent) == threem.TagResult((), 2, ())


def test_two_photos_of_one_stem_keep_their_sidecars_apart(tag, photo):
    picture().save(photo.with_suffix(".png"))
    tag("--naming=stem")
    assert set(contents(photo.parent)) == {"beach.jpg", "beach.jpg.xmp", "beach.png", "beach.png.xmp"}


def test_a_raw_file_is_read_upright(tmp_path):
    save_dng(tmp_path / "a.dng", orientation=6)
    image = load_photo(tmp_path / "a.dng")
    red, green, blue = image.getpixel((10, 10))
    assert image.height > image.width and red > 1.5 * max(green, blue)


def test_a_raw_and_its_jpeg_are_captioned_once_and_the_raw_is_never_written(tag, run, photo, server):
    for name in ("beach.DNG", "alone.dng", "disguised.tif"):
        save_dng(photo.with_name(name))
    for name in ("a.mp4", "b.mp4", "c.zip"):
        photo.with_name(name).touch()
    picture().save(photo.with_name("phone.heic"))
    before = contents(photo.parent)
    done = tag("--embed")
    assert "3 files of other kinds: 2 .mp4, 1 .zip" in done.err
    changed = {name for name, content in contents(photo.parent).items() if content != before.get(name)}
    assert changed == {"beach.jpg", "beach.DNG.xmp", "alone.dng.xmp", "phone.heic.xmp"}
    assert not differences(photo.with_name("beach.DNG.xmp"), OURS)
    lines = run("caption", photo.parent, *server.flags, "-s", "title", "--format=jsonl").lines
    assert [os.path.basename(line["image"]) for line in lines] == ["alone.dng", "beach.jpg", "phone.heic"]


def test_the_place_and_the_date_are_a_note_only_on_request(tag, photo, server):
    exiftool("-overwrite_original", "-DateTimeOriginal=2024:01:14 10:00:00", "-IPTC:City=Braga", photo)
    tag("--dry-run")
    assert not any("Braga" in one.text for one in server.asked)
    tag("--dry-run", "--note-from=place,date", "--note=Rex")
    assert "Rex, Braga, 14 January 2024" in server.asked[-1].text
    photo.with_name("beach.xmp").write_text(DEVELOPED)
    tag("--dry-run", "--note-from=place")
    assert ": Porto, Portugal\n" in server.asked[-1].text


def test_a_model_without_titles_names_one_that_has_them(run, photo):
    done = run("tag", photo, "-m", "flickrstyle-3m")
    assert (done.status, "everyday" in done.err) == (2, True)


def test_a_closed_pipe_is_not_called_done(photo, server):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "threem", "tag", photo, *server.flags]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 1
    assert "Run the same command" in done.stderr
