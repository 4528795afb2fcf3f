"""`threem caption --explain`: the page's view of attention, as one file that needs nothing else."""

import base64
import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from threem.errors import ConfigError
from threem.evaluation.report import thumbnail
from threem.files import write_file
from threem.writers.base import Caption, Writer
from threem.writers.local.attention import attention_of

PAGE = Path(__file__).parent / "page"
MOST_PHOTOS = 200


class Explanation:
    def __init__(self, writer: Writer, photos: int) -> None:
        writer.capabilities.require("attention")
        if photos > MOST_PHOTOS:
            raise ConfigError(f"--explain puts at most {MOST_PHOTOS} photos in one page, and these are {photos:,}.")
        self._writer = writer
        self._photos = list[dict[str, Any]]()

    def add(self, captions: list[Caption]) -> None:
        """One photo's captions."""
        path = Path(captions[0].image or "")
        shown = [
            {"style": one.style, "text": one.text, "attention": asdict(attention_of(self._writer, path, one))}
            for one in captions
        ]
        self._photos.append({"name": str(path), "jpeg": thumbnail(path, 640), "captions": shown})

    def write(self, path: Path) -> None:
        script = "".join((PAGE / name).read_text(encoding="utf-8") for name in ("dom.js", "attention.js", "explain.js"))
        pages = jinja2.Environment(loader=jinja2.FileSystemLoader(PAGE), autoescape=True)
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        write_file(path, pages.get_template("explain.html").render(photos=self._photos, script=script, digest=digest))
