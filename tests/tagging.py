"""What the tests of `tag` share. Every result is read back with ExifTool."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from chat_server import says
from PIL import Image, TiffImagePlugin

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is not on the PATH")

OURS = {
    "XMP-dc:Title": "Red & <Ready>",
    "XMP-dc:Description": 'lang="fr" A café dog stands on grass. 🐕',
    "XMP-iptcCore:AltTextAccessibility": "A dog stands.",
    "XMP-dc:Subject": ["dog", "grass"],
    "XMP-digiKam:TagsList": ["dog", "grass"],
}
DEVELOPED = """\ufeff<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="uuid:1" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" xmlns:darktable="http://darktable.sf.net/"
 xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:odd="http://example.org/odd/"
 xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" photoshop:City="Porto" photoshop:Country="Portugal"
 xmp:Rating="4" xmp:CreateDate="2021-02-03T12:34:56.70+02:00" crs:Exposure2012="+0.50" odd:Thing="é">
<crs:ToneCurvePV2012><rdf:Seq><rdf:li>0, 0</rdf:li><rdf:li>255, 255</rdf:li></rdf:Seq></crs:ToneCurvePV2012>
<crs:Look><rdf:Description crs:Name="Vivid"><crs:Group><rdf:Alt><rdf:li xml:lang="x-default">Profiles</rdf:li></rdf:Alt>
</crs:Group></rdf:Description></crs:Look>
<darktable:history><rdf:Seq>{}</rdf:Seq></darktable:history>
<dc:title><rdf:Alt><rdf:li xml:lang="x-default">Mine</rdf:li><rdf:li xml:lang="de">Meins</rdf:li></rdf:Alt></dc:title>
<dc:subject><rdf:Bag><rdf:li>Porto</rdf:li><rdf:li>Dog</rdf:li></rdf:Bag></dc:subject>
<lr:hierarchicalSubject><rdf:Bag><rdf:li>Places|Porto</rdf:li><rdf:li>Dog</rdf:li></rdf:Bag></lr:hierarchicalSubject>
</rdf:Description></rdf:RDF></x:xmpmeta>
""".format("".join(f'<rdf:li darktable:num="{n}" darktable:params="{"ab" * 3000}"/>' for n in range(12)))


def exiftool(*arguments):
    return subprocess.run(["exiftool", *map(str, arguments)], check=True, capture_output=True).stdout


def read(path, flat=False):
    [tags] = json.loads(exiftool("-j", "-G1", "--struct" if flat else "-struct", "-b", "-all", "-ImageDataHash", path))
    moving = ("System:", "SourceFile", "XMP-x:", "XMP-threem:", "Offset", "Composite:")
    return {key: value for key, value in tags.items() if not any(part in key for part in moving)}


def differences(path, tags):
    found = read(path)
    return {key: (value, found.get(key)) for key, value in tags.items() if found.get(key) != value}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def picture():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))


def save_dng(path, orientation=1):
    """A real, if tiny, RAW file: a red scene behind a Bayer filter."""
    sensor = np.full((64, 96), 3000, np.uint16)
    sensor[::2, ::2] = 60000
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    for number, kind, value in [
        (50706, 1, b"\1\4\0\0"),
        (33421, 3, (2, 2)),
        (33422, 1, b"\0\1\1\2"),
        (274, 3, orientation),
    ]:
        tags.tagtype[number] = kind
        tags[number] = value
    Image.fromarray(sensor).save(path, "TIFF", tiffinfo=tags)
    black_is_zero, colour_filter = (b"\6\1\3\0\1\0\0\0" + value.to_bytes(2, "little") for value in (1, 32803))
    path.write_bytes(path.read_bytes().replace(black_is_zero, colour_filter))


@pytest.fixture
def tag(run, server, tmp_path):
    def reply(asked):
        for word, key in {"a title": "Title", "two or three": "Description", "keywords": "Subject"}.items():
            if word in asked.text:
                value = OURS[f"XMP-dc:{key}"]
                return says(value if isinstance(value, str) else ", ".join(value))
        return says("Arr!" if "pirate" in asked.text else "A dog stands.")

    server.replies = [reply]

    def tag(*flags, path=tmp_path):
        style = [] if any("--voice" in flag for flag in flags) else ["--style=detailed"]
        return run("tag", path, *server.flags, *style, *flags)

    return tag


@pytest.fixture
def photo(tmp_path):
    picture().save(tmp_path / "beach.jpg")
    return tmp_path / "beach.jpg"
