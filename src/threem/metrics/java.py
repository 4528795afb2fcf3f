"""Finding and running the Java and the jars that METEOR and SPICE need."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from threem.errors import SetupError, ThreemError
from threem.files import cache_root

# METEOR parses its own numbers in the default locale, and so crashes where the decimal mark is a comma.
NEUTRAL = ("-Duser.language=en", "-Duser.country=US", "-Duser.language.format=en", "-Dfile.encoding=UTF-8")


def tools_folder() -> Path:
    return cache_root() / "tools"


def official_folder(metric: str) -> Path:
    """pycocoevalcap's folder for a metric. Only its jars are used."""
    spec = importlib.util.find_spec("pycocoevalcap")
    for folder in (spec.submodule_search_locations or ()) if spec else ():
        if Path(folder, metric).is_dir():
            return Path(folder, metric)
    raise SetupError(
        f'{metric.upper()} is not set up. Run pip install ".[metrics]" in threem\'s folder, then: threem setup {metric}'
    )


def find_java(versions: range) -> Path | None:
    return next((java for java in _installed() if java_version(java) in versions), None)


def java_version(java: Path) -> int | None:
    try:
        said = subprocess.run([java, "-version"], capture_output=True, timeout=60, check=True).stderr
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(rb'version "(?:1\.)?(\d+)', said)
    return int(match[1]) if match else None


def run_java(metric: str, java: Path, arguments: Sequence[str | Path], text: str = "") -> str:
    environment = {name: value for name, value in os.environ.items() if name != "_JAVA_OPTIONS"}  # it overrules ours
    done = subprocess.run([java, *NEUTRAL, *arguments], input=text.encode(), capture_output=True, env=environment)
    if done.returncode:
        said = [line for line in done.stderr.decode(errors="replace").splitlines() if not line.startswith("\t")]
        raise ThreemError(f"The {metric} jar failed with status {done.returncode}: {' '.join(said[-3:]):.600}")
    return done.stdout.decode(errors="replace")


def _installed() -> Iterator[Path]:
    homes = [tools_folder() / "java" / "lib" / "jvm", tools_folder() / "java" / "Library"]
    homes += [Path(home) for home in [os.environ.get("JAVA_HOME")] if home]
    others = [*Path("/usr/lib/jvm").glob("*"), *Path("/Library/Java/JavaVirtualMachines").glob("*/Contents/Home")]
    for folder in [*(home / "bin" for home in homes), None, *(home / "bin" for home in sorted(others))]:
        if java := shutil.which("java", path=folder):
            yield Path(java)
