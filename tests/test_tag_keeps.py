"""`threem tag` keeps all that a photo has, where a manager can still see it."""

import io
import os
import shutil
import sqlite3
import struct
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from tagging import DEVELOPED, OURS, contents, differences, exiftool, needs_exiftool, picture, read

from threem.metadata.containers import container_of
from threem.metadata.xmp import EMPTY

pytestmark = needs_exiftool

TITLE = OURS["XMP-dc:Title"]
# What a manager shows, and the tags that it may come from, the preferred first.
SOURCES = {
    "title": ["XMP-dc:Title", "IPTC:ObjectName", "IFD0:XPTitle"],
    "description": ["XMP-dc:Description", "IPTC:Caption-Abstract", "IFD0:ImageDescription", "ExifIFD:UserComment"],
    "creator": ["XMP-dc:Creator", "IPTC:By-line", "IFD0:Artist"],
    "copyright": ["XMP-dc:Rights", "IPTC:CopyrightNotice", "IFD0:Copyright"],
    "city": ["XMP-photoshop:City", "IPTC:City"],
    "country": ["XMP-photoshop:Country", "IPTC:Country-PrimaryLocationName"],
    "headline": ["XMP-photoshop:Headline", "IPTC:Headline"],
    "label": ["XMP-xmp:Label"],
    "face": ["XMP-mwg-rs:RegionName"],
    "rating": ["XMP-xmp:Rating", "IFD0:Rating"],
}
KEYWORDS = ["XMP-dc:Subject", "IPTC:Keywords", "XMP-lr:HierarchicalSubject", "XMP-digiKam:TagsList"]
WORDS = st.text("Aaüł猫&<>\"'", min_size=1, max_size=6).map("Mine {}".format)
METADATA = st.fixed_dictionaries(
    {},
    optional={
        tag: st.sampled_from("12345") if name == "rating" else WORDS for name, tags in SOURCES.items() for tag in tags
    }
    | {tag: WORDS.map(f"Key{'|' if 'lr' in tag else '/' if 'digi' in tag else ' '}{{}}".format) for tag in KEYWORDS},
)


def seen(photo):
    """As digiKam has it: a sidecar takes the place of all these fields."""
    sidecar = photo.with_name(f"{photo.name}.xmp")
    tags = read(sidecar if sidecar.exists() else photo, flat=True)
    fields = {name: next((tags[tag] for tag in sources if tag in tags), None) for name, sources in SOURCES.items()}
    lists = [value if isinstance(value := tags.get(tag, []), list) else [value] for tag in KEYWORDS]
    return {name: value for name, value in fields.items() if value}, [
        {one.replace("|", "/") for one in each} for each in lists
    ]


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(METADATA, st.sampled_from([[], ["--embed"]]))
def test_each_field_that_a_manager_saw_it_still_sees(tag, tmp_path_factory, metadata, flags):
    photo = tmp_path_factory.mktemp("photos") / "a.jpg"
    picture().save(photo)
    exiftool(
        "-overwrite_original",
        "-charset",
        "iptc=utf8",
        "-CodedCharacterSet=utf8",
        *(f"-{key}={value}" for key, value in metadata.items()),
        photo,
    )
    fields, keywords = seen(photo)
    assert tag(*flags, path=photo).status == 0
    fields_after, keywords_after = seen(photo)
    assert fields.items() <= fields_after.items()
    assert {*set().union(*keywords), "dog"} <= keywords_after[-1]  # the list that Immich prefers
    assert tag("--undo", path=photo).status == 0
    assert seen(photo) == (fields, keywords)


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="darktable is not on the PATH")
@pytest.mark.parametrize("flags", [[], ["--embed"]])
def test_darktable_sees_the_new_title_and_the_old_rating(tag, photo, tmp_path_factory, flags):
    exiftool("-overwrite_original", "-XMP:Rating=4", "-Copyright=Ana", "-HierarchicalSubject=Places|Porto", photo)
    assert tag(*flags).status == 0
    home = tmp_path_factory.mktemp("darktable")
    core = ["--core", "--configdir", home, "--cachedir", home, "--library", home / "library.db", "--disable-opencl"]
    subprocess.run(["darktable-cli", photo, home / "out.jpg", *core], check=True, capture_output=True)
    library = sqlite3.connect(home / "library.db")
    library.execute("attach ? as data", [str(home / "data.db")])
    assert {TITLE, "Ana"} <= {value for (value,) in library.execute("select value from meta_data")}
    assert [flags & 7 for (flags,) in library.execute("select flags from images")] == [4]
    keywords = library.execute("select name from data.tags join tagged_images on id = tagid")
    assert {"Places|Porto", "dog", "grass"} <= {name for (name,) in keywords}


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def with_segments(photo, *segments):
    photo.write_bytes(b"\xff\xd8" + b"".join(segments) + photo.read_bytes()[2:])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {}),
        ("a.png", {}),
        ("a.webp", {"exif": b"II*\0\10\0\0\0\0\0\0\0\0\0"}),
        ("a.jpg", {"progressive": True}),
    ],
)
def test_embedding_adds_one_piece_and_keeps_the_time_and_undoing_it_gives_the_same_bytes(tag, tmp_path, name, options):
    photo = tmp_path / name
    picture().save(photo, **options)
    os.utime(photo, ns=(10**18, 10**18 + 7))
    before = photo.read_bytes()
    assert tag("--embed").status == 0
    assert container_of(photo.read_bytes()).with_xmp(b"") == before != photo.read_bytes()
    assert photo.stat().st_mtime_ns == 10**18 + 7
    assert tag("--undo").status == 0
    assert contents(tmp_path) == {name: before}


@pytest.mark.parametrize("options", [{"lossless": True}, {"quality": 80}])
def test_a_simple_webp_keeps_its_pixels(tag, tmp_path, options):
    image = picture()
    if "lossless" in options:
        image.putalpha(100)
    image.save(tmp_path / "a.webp", **options)
    before = Image.open(tmp_path / "a.webp").tobytes()
    assert tag("--embed").status == 0
    assert Image.open(tmp_path / "a.webp").tobytes() == before
    assert not differences(tmp_path / "a.webp", OURS)


@pytest.mark.parametrize("xmp_after_index", [False, True])
def test_a_gain_map_stays_where_the_index_says(tag, tmp_path, xmp_after_index):
    photo = tmp_path / "a.jpg"
    picture().save(photo, "MPO", save_all=True, append_images=[picture().rotate(180)])
    if xmp_after_index:
        content = bytearray(photo.read_bytes())
        index = content.index(b"MPF\0")
        end = index - 2 + int.from_bytes(content[index - 2 : index])
        xmp = segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + EMPTY)
        for field in (index + 58, index + 78):  # the first image's size, and the second's offset
            struct.pack_into("<I", content, field, struct.unpack_from("<I", content, field)[0] + len(xmp))
        photo.write_bytes(content[:end] + xmp + content[end:])
    second = exiftool("-b", "-MPImage2", photo)
    assert Image.open(io.BytesIO(second)).size == picture().size
    assert tag("--embed").status == 0
    assert read(photo)["XMP-dc:Title"] == TITLE
    assert exiftool("-b", "-MPImage2", photo) == second
    assert read(photo)["MPImage1:MPImageLength"] == photo.stat().st_size - len(second)


@pytest.mark.parametrize(
    ("segments", "reason"),
    [
        ([segment(0xEB, b"JP\0\1\0\0\0\1\0\0\0\x26jumb\0\0\0\x1ejumdc2pa")], "signed"),
        (
            [segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + DEVELOPED.replace("ab" * 3000, "ab" * 2500).encode())],
            "64 kB",
        ),
        ([segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x:xmpmeta")], "not valid XMP"),
    ],
)
def test_a_photo_that_cannot_be_written_into_gets_a_sidecar_and_the_reason_is_said(tag, photo, segments, reason):
    with_segments(photo, *segments)
    before = photo.read_bytes()
    done = tag("--embed")
    assert done.status == 0
    assert reason in done.err
    assert photo.read_bytes() == before
    assert "grass" in read(photo.with_name("beach.jpg.xmp"))["XMP-dc:Subject"]
    assert "tagged already" in tag("--embed").err


def test_overwriting_leaves_no_old_iptc_caption_beside_a_new_one(tag, photo):
    exiftool("-overwrite_original", "-IPTC:Caption-Abstract=Old", photo)
    before = photo.read_bytes()
    assert "would stay beside" in tag("--embed", "--overwrite").err
    assert photo.read_bytes() == before
    assert not differences(photo.with_name("beach.jpg.xmp"), OURS)


def test_a_sidecars_private_text_is_never_embedded(tag, photo):
    photo.with_name("beach.xmp").write_text(DEVELOPED)
    assert tag("--embed").status == 0
    assert [word for word in (b"Mine", b"Porto") if word in photo.read_bytes()] == []


def test_a_private_photo_gets_a_private_sidecar(tag, photo):
    photo.chmod(0o640)
    tag()
    assert photo.with_name("beach.jpg.xmp").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "folder", ["Photos Library.photoslibrary/originals", "A.cocatalog", "x/CaptureOne/Cache", "cache"]
)
def test_another_programs_folder_is_passed_over(tag, photo, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    picture().save(tmp_path / folder / "a.jpg")
    (tmp_path / "cache").mkdir(exist_ok=True)
    (tmp_path / "cache" / "CACHEDIR.TAG").touch()
    assert tag().status == 0
    assert list(tmp_path.rglob("*.xmp")) == [tmp_path / "beach.jpg.xmp"]


def test_a_managers_package_is_refused_even_by_name(tag, tmp_path):
    (inside := tmp_path / "A.photoslibrary" / "originals").mkdir(parents=True)
    picture().save(inside / "a.jpg")
    assert tag(path=inside).status == 2
    assert list(contents(inside)) == ["a.jpg"]


def test_no_link_leads_a_write_out_of_the_named_folder(tag, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    picture().save(outside / "a.jpg")
    (outside / "b.xmp").write_text(DEVELOPED)
    picture().save(tmp_path / "b.jpg")
    for link, target in {"folder": outside, "a.jpg": outside / "a.jpg", "b.xmp": outside / "b.xmp"}.items():
        (tmp_path / link).symlink_to(target)
    before = contents(outside)
    done = tag("--embed")
    assert done.status == 3
    assert done.err.count("Skipped.") == 2
    assert contents(outside) == before
    assert not differences(tmp_path / "a.jpg.xmp", OURS)


def test_what_was_deleted_in_the_sidecar_does_not_come_back(tag, photo):
    exiftool("-overwrite_original", "-IPTC:Caption-Abstract=Deleted", "-IPTC:Keywords=deleted", photo)
    photo.with_name("beach.xmp").write_text(DEVELOPED)
    assert tag().status == 0
    assert "deleted" not in photo.with_name("beach.xmp").read_text().lower()


def test_a_sidecar_without_keywords_does_not_hide_the_photos_from_immich(tag, photo):
    exiftool("-overwrite_original", "-IPTC:Keywords=Porto", photo)
    exiftool("-XMP:Rating=3", sidecar := photo.with_name("beach.xmp"))
    tag()
    assert read(sidecar)["XMP-dc:Subject"] == ["dog", "grass"]
    assert "XMP-digiKam:TagsList" not in read(sidecar)
    tag("--redo")
    assert "XMP-digiKam:TagsList" not in read(sidecar)


def test_a_sidecar_that_two_photos_could_own_is_not_hidden(tag, photo):
    tag("--naming=stem")
    picture().save(photo.with_suffix(".png"))
    done = tag()
    assert done.status == 3
    assert "could belong to" in done.err
    assert tag("--undo").status == 0
    assert set(contents(photo.parent)) == {"beach.jpg", "beach.png"}


def test_embedding_brings_back_no_keyword_that_was_deleted_in_the_sidecar(tag, photo):
    exiftool("-overwrite_original", "-IPTC:Keywords=Gone", "-IPTC:Keywords=Porto", photo)
    photo.with_name("beach.xmp").write_text(DEVELOPED)
    tag("--embed")
    assert read(photo)["XMP-dc:Subject"] == ["Porto", "dog", "grass"]


@pytest.mark.parametrize(
    "text", ["oznor", "default", "Canon", "Canon EOS R6", "<Digimax i5, Samsung #1>", "IMG_2041.JPG"]
)
def test_a_cameras_filler_is_no_description(tag, photo, text):
    exiftool(
        "-overwrite_original",
        "-Make=Canon",
        "-Model=EOS R6",
        f"-ImageDescription={text}",
        f"-UserComment={text}",
        photo,
    )
    tag()
    ours = OURS["XMP-dc:Description"]
    assert not differences(photo.with_name("beach.jpg.xmp"), OURS | {"XMP-tiff:ImageDescription": ours})


@pytest.mark.parametrize("text", ["Smart move, Łucja", "❤️", "Day 3: Rome; then: Naples"])
@pytest.mark.parametrize("name", ["EXIF:UserComment", "XMP-tiff:ImageDescription"])
def test_a_persons_comment_is_a_description(tag, photo, name, text):
    exiftool("-overwrite_original", f"-{name}={text}", photo)
    tag()
    tags = read(photo.with_name("beach.jpg.xmp"))
    assert tags.get("XMP-dc:Description", tags.get("XMP-tiff:ImageDescription")) == text


def test_text_in_an_unnamed_code_page_is_never_copied_garbled(tag, photo):
    exiftool("-overwrite_original", "-charset", "iptc=latin2", "-IPTC:ObjectName=Łódź nocą", photo)
    done = tag()
    assert done.status == 3
    assert "--encoding" in done.err
    assert list(contents(photo.parent)) == ["beach.jpg"]
    assert tag("--encoding=cp1250").status == 0
    assert read(photo.with_name("beach.jpg.xmp"))["XMP-dc:Title"] == "Łódź nocą"


def test_every_keyword_reaches_immichs_list_at_its_own_depth(tag, photo):
    marks = [
        "-Subject=Style",
        "-Subject=B/W",
        "-Subject=AC/DC",
        "-HierarchicalSubject=Style|B/W",
        "-TagsList=People/Ana",
    ]
    exiftool(*marks, sidecar := photo.with_name("beach.xmp"))
    tag()
    assert read(sidecar)["XMP-digiKam:TagsList"] == ["People/Ana", "Style/B|W", "AC|DC", "dog", "grass"]


def test_an_edit_date_in_a_new_sidecar_does_not_replace_the_time_taken(tag, photo):
    marks = [
        "-XMP:ModifyDate=2024:05:05 10:00:00",
        "-EXIF:DateTimeOriginal=2001:02:03 04:05:06",
        "-OffsetTimeOriginal=+02:00",
    ]
    exiftool("-overwrite_original", *marks, photo)
    tag()
    assert read(photo.with_name("beach.jpg.xmp"))["XMP-exif:DateTimeOriginal"] == "2001:02:03 04:05:06+02:00"


@pytest.mark.parametrize("suffix", [".ORF", ".rw2", ".pef"])
def test_any_raw_beside_its_jpeg_is_tagged(tag, photo, suffix):
    photo.with_suffix(suffix).write_bytes(b"IIRO\10\0\0\0\0\0\0\0\0\0")
    assert tag().status == 0
    assert not differences(photo.with_name(f"beach{suffix}.xmp"), OURS)


@pytest.mark.parametrize(("flags", "name"), [(["--naming=stem"], "beach.xmp"), (["--embed"], "beach.jpg")])
def test_a_second_place_takes_the_values_of_the_first_with_no_model(tag, photo, server, flags, name):
    tag()
    server.asked.clear()
    assert tag(*flags).status == 0
    assert not differences(photo.with_name(name), OURS)
    assert not server.asked


def test_a_managers_edit_while_the_model_writes_stays(tag, photo, server):
    def edit_first(asked):
        photo.with_name("beach.jpg.xmp").write_text(DEVELOPED)
        return reply(asked)

    [reply] = server.replies
    server.replies = [edit_first]
    assert tag().status == 0
    assert not differences(photo.with_name("beach.jpg.xmp"), {"XMP-dc:Title": "Mine", "XMP-xmp:Rating": 4})
