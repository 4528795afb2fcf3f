"""Files as cameras, a NAS, spreadsheets and other tools really save them."""

import io
import json
import struct
import unicodedata
import zlib

import numpy as np
import openpyxl
import pytest
from PIL import Image, ImageCms, PngImagePlugin

import threem
from threem.data import read_data
from threem.data.locate import locate_photos
from threem.errors import DataError, PhotoError
from threem.photos.loading import check_photo, load_photo
from threem.photos.names import photos_under

PICTURE = Image.merge("RGB", [Image.linear_gradient("L").rotate(turn) for turn in (0, 90, 180)]).resize((96, 64))
CAPTIONS = ["a red barn stands in a green field", "two dogs run along the wet beach"]


def encoded(image, kind, **options):
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    path.write_bytes(content)
    return path


def with_long_history():
    history = PngImagePlugin.PngInfo()
    history.add_itxt("XML:com.adobe.xmp", "<li>edit step</li>" * 70000, zip=True)
    return encoded(PICTURE, "PNG", pnginfo=history)


def with_mistyped_exif():
    tags = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72\0\0")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    return encoded(PICTURE.rotate(90, expand=True), "JPEG", exif=exif)


WHOLE = {
    "no end marker": lambda: encoded(PICTURE, "JPEG")[:-2],
    "progressive, with half an end marker": lambda: encoded(PICTURE, "JPEG", progressive=True)[:-1],
    "long history": with_long_history,
    "mistyped EXIF": with_mistyped_exif,
    "turned TIFF": lambda: encoded(PICTURE.convert("RGBA").rotate(90, expand=True), "TIFF", tiffinfo={274: 6}),
    "damaged profile": lambda: encoded(PICTURE, "JPEG", icc_profile=b"nonsense" * 40),
}


@pytest.mark.parametrize("kind", WHOLE)
def test_a_photo_with_all_its_pixels_is_read(kind, tmp_path):
    content = WHOLE[kind]()
    check_photo(content, 10**6)
    assert np.abs(np.asarray(load_photo(put(tmp_path / "photo", content)), float) - PICTURE).mean() < 3


@pytest.mark.parametrize("options", [{"kind": "JPEG"}, {"kind": "JPEG", "progressive": True}, {"kind": "PNG"}])
@pytest.mark.parametrize("share", [0.5, 0.8, 0.95])
def test_a_photo_that_is_cut_short_is_refused(options, share):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8))
    content = encoded(noise, **options)
    with pytest.raises(PhotoError):
        load_photo(content[: int(share * len(content))])


def test_a_colour_profile_is_applied():
    """sRGB's profile under another name, with its red and blue exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "mine".encode("utf-16-be"))
    photo = encoded(Image.new("RGB", (8, 8), (255, 0, 0)), "PNG", icc_profile=profile)
    assert load_photo(photo).getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=2)


def test_twelve_bits_stored_in_sixteen_are_not_dark():
    photo = encoded(Image.fromarray(np.array([[0, 2048, 4000]], np.uint16)), "TIFF")
    assert np.asarray(load_photo(photo))[0, :, 0].tolist() == [0, 128, 249]


def deep_png(values):
    def chunk(kind, body):
        return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">IIBBBBB", len(values) // 3, 1, 16, 2, 0, 0, 0)
    pixels = zlib.compress(b"\0" + struct.pack(f">{len(values)}H", *values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def deep_tiff(values, order, deflate):
    pixels = struct.pack(f"{order}{len(values)}H", *values)
    pixels = zlib.compress(pixels) if deflate else pixels
    tags = {
        256: len(values) // 3,
        257: 1,
        258: 16,
        259: 8 if deflate else 1,
        262: 2,
        273: 110,
        277: 3,
        279: len(pixels),
    }
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, len(tags)) + entries + bytes(4) + pixels


@pytest.mark.parametrize("scale", [1, 16])
def test_twelve_bit_colour_reads_as_sixteen_bit_colour_does(scale):
    values = [scale * value for value in (0, 2056, 4095, 1028, 514, 0)]
    tiffs = [deep_tiff(values, order, deflate) for order in "<>" for deflate in (False, True)]
    for photo in [deep_png(values), *tiffs]:
        assert np.asarray(load_photo(photo)).flatten().tolist() == [0, 128, 255, 64, 32, 0]


def test_a_phones_200_megapixels_are_read_and_the_servers_limit_is_its_own():
    photo = encoded(Image.new("L", (16320, 12240), 200), "JPEG")
    assert load_photo(photo).size == (2040, 1530)
    with pytest.raises(PhotoError, match="110,000,000"):
        check_photo(photo, 110_000_000)


def test_thumbnails_and_deleted_files_are_not_photos(tmp_path):
    for folder in ("", "@eaDir/a.jpg", "#recycle", "$RECYCLE.BIN/S-1", "My Previews.lrdata", "recycled art"):
        put(tmp_path / folder / "a.jpg", b"")
    assert list(photos_under(tmp_path)) == [tmp_path / "a.jpg", tmp_path / "recycled art" / "a.jpg"]


def test_a_link_to_a_folder_makes_no_photo_ambiguous(tmp_path):
    photo = put(tmp_path / "images" / "x.jpg", b"")
    (tmp_path / "latest").symlink_to("images")
    data = read_data(put(tmp_path / "table.csv", "image,caption\nx.jpg,a barn\n"))
    assert locate_photos(data, data.rows) == {"x.jpg": photo}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("numpy.csv", "image,caption\na.jpg,\"['One.'\n 'Two.']\"\n"),
        ("table.md", "| image | caption |\n|:--|---|\n| a.jpg | One. |\n| b.jpg | Two. |\n"),
        ("keyed.json", {"a": {"caption": "One.", "tags": "x"}, "b": {"caption": "Two."}}),
        (
            "llava.json",
            [
                {"image": "a.jpg", "conversations": [{"from": "human", "value": "?"}, {"from": "gpt", "value": text}]}
                for text in ("One.", "Two.")
            ],
        ),
    ],
)
def test_no_caption_is_fused_or_invented(tmp_path, name, content):
    assert [row.caption for row in read_data(put(tmp_path / name, content)).rows] == ["One.", "Two."]


def test_an_unused_column_is_named(tmp_path):
    data = read_data(put(tmp_path / "a.csv", "image,caption,caption 2,style,split\na.jpg,one,two,calm,val\n"))
    assert "Not used: the columns caption 2." in data.notes


@pytest.mark.parametrize(
    ("kind", "content"), [("RTF", "{\\rtf1\\ansi Bread\\\n}"), ("HTML", "<!DOCTYPE html>\n<p>Bread")]
)
def test_markup_is_not_read_as_sentences(tmp_path, kind, content):
    with pytest.raises(DataError, match=kind):
        read_data(put(tmp_path / "lines.txt", content))


def test_excels_escaped_line_break_is_a_space(tmp_path):
    book = openpyxl.Workbook()
    for row in (["image", "caption"], ["a.jpg", "One_x000D_\ntwo"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_data(tmp_path / "a.xlsx").rows[0].caption == "One two"


def test_sidecars_keep_paragraphs_together_and_drop_kohyas_repeats(tmp_path):
    for folder in ("30_calm", "5_calm"):
        put(tmp_path / folder / "a.jpg", b"")
        put(tmp_path / folder / "a.txt", "A barn.\r\n\r\nSoft light.\r\n")
    assert [(row.caption, row.style) for row in read_data(tmp_path).rows] == [("A barn. Soft light.", "calm")] * 2


@pytest.mark.parametrize(("folders", "are_splits"), [(["bus", "train"], False), (["test", "train"], True)])
def test_a_folder_named_train_may_be_a_class(tmp_path, folders, are_splits):
    put(tmp_path / "metadata.jsonl", [{"file_name": f"{one}/{one}.jpg", "text": "a thing"} for one in folders])
    assert read_data(tmp_path).own_splits == are_splits


@pytest.mark.parametrize(
    ("names", "references"),
    [
        ([1, 2], [{"image": f"{2 - at}.jpg", "img_id": at + 1, "caption": CAPTIONS[at]} for at in (0, 1)]),
        (
            [1, 2],
            {
                "images": [{"id": 1.0, "file_name": "a.jpg"}, {"id": 2.0, "file_name": "b.jpg"}],
                "annotations": [{"image_id": at + 1.0, "caption": CAPTIONS[at]} for at in (0, 1)],
            },
        ),
        (
            [unicodedata.normalize("NFD", "café"), "b"],
            [{"image": name, "caption": text} for name, text in zip(["café.jpg", "b.jpg"], CAPTIONS, strict=True)],
        ),
    ],
)
def test_results_meet_their_own_references(tmp_path, names, references):
    results = [{"image_id": name, "caption": text} for name, text in zip(names, CAPTIONS, strict=True)]
    scores = threem.score(put(tmp_path / "a.json", results), put(tmp_path / "b.json", references), metrics="bleu")
    assert scores["bleu1"] == pytest.approx(100, abs=0.01)
