"""`threem setup`. Everything comes by name through a package client, so the user's mirrors are honoured."""

import asyncio
import hashlib
import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import filelock

from threem.errors import DownloadError, SetupError
from threem.extras import require_extra
from threem.metrics import meteor, spice
from threem.metrics.java import find_java, official_folder, tools_folder

log = logging.getLogger(__name__)

JAVA_VERSIONS = {"meteor": meteor.JAVA_VERSIONS, "spice": spice.JAVA_VERSIONS}
OPENJDK = "openjdk 11.*"


def set_up(metric: str) -> bool:
    """Fetch what the metric lacks. Gives whether there was anything to do."""
    official_folder(metric)
    tools_folder().mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(tools_folder() / ".lock"):
        lacks_java = find_java(JAVA_VERSIONS[metric]) is None
        if lacks_java:
            log.info("Installing OpenJDK 11 from conda-forge into %s (about 200 MB to download).", tools_folder())
            _from_conda_forge([OPENJDK], tools_folder() / "java")
            if find_java(JAVA_VERSIONS[metric]) is None:
                raise SetupError("OpenJDK was installed and does not run. Install Java 11 yourself and set JAVA_HOME.")
        jars = spice.CORENLP if metric == "spice" else {}
        lacking = [name for name, (_, checksum) in jars.items() if _sha256(tools_folder() / name) != checksum]
        if lacking:
            log.info("Fetching Stanford CoreNLP 3.6.0 (GPL, 385 MB) through Maven.")
        for name in lacking:
            _from_maven(name, *jars[name])
    return lacks_java or bool(lacking)


def _from_conda_forge(packages: list[str], prefix: Path) -> None:
    """rattler checks each package against the SHA-256 in the channel's index."""
    require_extra("metrics", "setup", "rattler")
    import rattler

    async def install() -> None:
        channel = os.environ.get("THREEM_CONDA_CHANNEL", "conda-forge")
        records = await rattler.solve([channel], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted attempt left
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        shutil.rmtree(prefix, ignore_errors=True)
        raise DownloadError(
            f"Could not install {', '.join(packages)} from conda-forge: {error}. THREEM_CONDA_CHANNEL names a mirror; "
            "or install it yourself, and put it on PATH."
        ) from error


def _from_maven(name: str, coordinates: str, checksum: str) -> None:
    environment = dict(os.environ)
    own = tools_folder() / "maven"
    if not shutil.which("mvn"):
        root = own / "Library" if os.name == "nt" else own  # conda's layout
        if not shutil.which("mvn", path=root / "bin"):
            log.info("Installing Maven from conda-forge.")
            _from_conda_forge(["maven 3.*", OPENJDK], own)
        environment["PATH"] = f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}"
        environment["JAVA_HOME"] = str(root / "lib" / "jvm")
    maven = shutil.which("mvn", path=environment["PATH"]) or "mvn"
    with tempfile.TemporaryDirectory(dir=tools_folder()) as scratch:
        command = [maven, "-B", "-q", "dependency:copy", f"-Dartifact={coordinates}", f"-DoutputDirectory={scratch}"]
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            said = (done.stdout + done.stderr).decode(errors="replace").strip()
            raise DownloadError(f"Maven could not fetch {coordinates}: {said:.600}")
        if _sha256(Path(scratch, name)) != checksum:
            raise DownloadError(f"What Maven gave for {coordinates} has the wrong SHA-256, and was not installed.")
        Path(scratch, name).replace(tools_folder() / name)


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
