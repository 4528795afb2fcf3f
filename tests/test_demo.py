"""Which PyTorch `scripts/demo` asks for. CI runs the real script; here uv and the GPU are stand-ins."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UV = """
[ "$2" = show ] && exit 1
echo "$*" >> calls
[[ "$*" != *--torch-backend* || -z "$NO_INDEX" ]]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's PyTorch brings CUDA")
@pytest.mark.parametrize(
    ("gpu", "index", "asked_for_cpu"), [(False, True, [True]), (False, False, [True, False]), (True, True, [False])]
)
def test_the_cpu_build_is_taken_where_there_is_no_gpu_and_its_index_answers(tmp_path, gpu, index, asked_for_cpu):
    shutil.copytree(Path(__file__).parents[1] / "scripts", tmp_path / "scripts")
    (programs := tmp_path / ".venv" / "bin").mkdir(parents=True)
    for name, body in {"python": "", "uv": UV, "threem": "echo a caption", "nvidia-smi": f"exit {not gpu:d}"}.items():
        (programs / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (programs / name).chmod(0o755)
    (programs / "activate").write_text(f'PATH="{programs}:$PATH"\n')
    variables = {"PATH": os.environ["PATH"], "NO_INDEX": "" if index else "1"}
    done = subprocess.run([tmp_path / "scripts" / "demo"], env=variables, capture_output=True, text=True, check=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert ["--torch-backend cpu" in call for call in calls] == asked_for_cpu
    assert done.stdout == "a caption\n"
    assert ("5 GB of CUDA" in done.stderr) == (not index)
