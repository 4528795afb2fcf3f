"""`threem tag` on a library that is finished already, beside ExifTool reading the same files."""

import io
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import THREEM, Result, process
from PIL import Image

from threem.metadata.tags import write_values
from threem.metadata.xmp import Packet
from threem.runtime import Runtime

PHOTOS = 10_000


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    write_values(packet := Packet(), {"title": "A Beach", "keywords": "sand, sea"})
    Image.new("RGB", (64, 64)).save(jpeg := io.BytesIO(), "JPEG", xmp=bytes(packet))
    with tempfile.TemporaryDirectory() as library:
        for index in range(PHOTOS):
            Path(library, f"{index}.jpg").write_bytes(jpeg.getvalue())
            Path(library, f"{index}.jpg.xmp").write_bytes(bytes(packet))
        for where, flags, extension in (("sidecars", [], "xmp"), ("embedded", ["--embed"], "jpg")):
            work = f"`tag` skips {PHOTOS:,} finished photos: {where}"
            ours = process(*THREEM, "tag", library, *flags).seconds
            if shutil.which("exiftool"):
                theirs = process("exiftool", "-q", "-Title", "-ext", extension, library).seconds
                yield Result(work, ours, "ExifTool reads their titles", theirs)
            else:
                yield Result(work, ours)
