import io

import numpy as np
import pytest
from PIL import Image

from threem.errors import PhotoError
from threem.photos.loading import load_photo, photo_digest
from threem.photos.names import photos_under


def scene():
    pixels = np.zeros((40, 64, 3), np.uint8)
    pixels[:20, :32], pixels[20:], pixels[:20, 32:] = (200, 30, 30), (30, 30, 200), (240, 240, 240)
    return Image.fromarray(pixels)


def saved(image, form, **options):
    image.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def distance(first, second):
    assert (first.mode, first.size) == (second.mode, second.size)
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_rotated_phone_photo_is_set_upright(form):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert distance(load_photo(saved(scene().rotate(90, expand=True), form, exif=exif.tobytes())), scene()) < 8


@pytest.mark.parametrize(("mode", "form"), [("CMYK", "JPEG"), ("P", "GIF"), ("RGB", "BMP"), ("RGBA", "PNG")])
def test_other_modes_keep_their_colours(mode, form):
    assert distance(load_photo(saved(scene().convert(mode, palette=Image.Palette.ADAPTIVE), form)), scene()) < 8


def test_an_animation_gives_its_first_frame():
    content = saved(scene(), "GIF", save_all=True, append_images=[Image.new("RGB", (64, 40))])
    assert distance(load_photo(content), scene()) < 2


def test_transparency_lies_over_white():
    palette = Image.new("P", (4, 4))
    palette.putpalette([255, 0, 0])
    hidden = Image.new("RGBA", (4, 4), (255, 0, 0, 0))
    for content in (saved(hidden, "PNG"), saved(hidden, "WEBP", lossless=True), saved(palette, "PNG", transparency=0)):
        assert load_photo(content).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(form):
    grey = Image.fromarray(np.full((4, 4), 100 * 257, np.uint16))
    assert load_photo(saved(grey, form)).getpixel((0, 0)) == (100, 100, 100)


def test_a_large_photo_is_decoded_small_and_one_past_the_limit_is_refused():
    assert load_photo(saved(Image.new("L", (8400, 8400)), "JPEG")).size == (1050, 1050)
    for side in (13_300, 20_000):  # ours, and the one past which Pillow itself refuses
        with pytest.raises(PhotoError, match=rf"({side}x{side}|{side * side}).*175,000,000"):
            load_photo(saved(Image.new("1", (side, side)), "PNG"))


@pytest.mark.parametrize("content", [b"", b"not a photo", saved(scene(), "JPEG")[:-100], saved(scene(), "EPS"), None])
def test_a_bad_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PhotoError, match=r"bad\.jpg"):
        load_photo(tmp_path / "bad.jpg")


def test_a_folder_gives_its_photos_and_nothing_else(tmp_path):
    for name in ("b é.JPG", "a.jpeg", "sub/c.heic", "._a.jpeg", "x.zip", "y.mp4", "__MACOSX/d.jpg", ".git/e.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in photos_under(tmp_path)] == ["a.jpeg", "b é.JPG", "c.heic"]


def test_a_linked_folder_is_read_once(tmp_path):
    for folder in ("album", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "elsewhere/a.jpg").touch()
    (tmp_path / "album/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "album")
    assert list(photos_under(tmp_path / "album")) == [tmp_path / "album/link/a.jpg"]


def test_the_digest_follows_the_content_and_a_wrong_extension_is_harmless(tmp_path):
    (path := tmp_path / "really-a-png.jpg").write_bytes(saved(scene(), "PNG"))
    assert distance(load_photo(path), scene()) == 0
    assert (before := photo_digest(path)) == photo_digest(path.read_bytes())
    path.write_bytes(saved(scene().rotate(180), "PNG"))
    assert photo_digest(path) != before
