import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_captions_a_photo_outside_the_checkout(tmp_path):
    if not shutil.which("uv"):
        pytest.skip("uv builds the wheel; scripts/test provides it")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for name in ("evaluation/report.html", "serving/page/app.js", "weights/flickrstyle-vlm/weights.safetensors"):
        assert (tmp_path / "site/threem" / name).is_file()

    def threem(*arguments):
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "check": True}
        return subprocess.run([sys.executable, "-m", "threem", *arguments], capture_output=True, text=True, **options)

    assert str(tmp_path / "site") in threem("info").stdout
    said = threem("caption", ROOT / "src/threem/samples/cat.jpg", "--format=jsonl", "--precision=fp32").stdout
    assert [len(json.loads(line)["caption"].split()) > 3 for line in said.splitlines()] == [True] * 3
