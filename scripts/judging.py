"""What judge_albums.py and judge_captions.py share: their records, the readers' photos, intervals and arguments."""

import argparse
import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image
from scipy.stats import binomtest

from threem.files import write_file

Record = dict[str, Any]

SHORTEST_SIDE = 400


def read(path: Path) -> list[Record]:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in content.splitlines()]


def save(path: Path, records: list[Record]) -> None:
    content = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()
    write_file(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def copy_for_readers(photo: Path, copy: Path) -> None:
    """A small photo is enlarged."""
    image = Image.open(photo).convert("RGB")
    scale = max(1, SHORTEST_SIDE / min(image.size))
    image.resize((round(image.width * scale), round(image.height * scale))).save(copy)


def interval(successes: int, count: int) -> str:
    """Wilson's, at 95%, in percent."""
    low, high = binomtest(successes, count).proportion_ci(method="wilson")
    return f"[{100 * low:.0f}, {100 * high:.0f}]"


def parser_of(description: str, steps: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=steps)
    parser.add_argument("captions", type=Path, metavar="CAPTIONS", help="a JSON Lines file, which may end in .gz")
    parser.add_argument("--sheets", type=Path, help="the folder of the sheets, and of the readers' answers-N.txt")
    return parser
