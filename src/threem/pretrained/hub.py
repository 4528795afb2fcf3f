"""Pretrained weights from huggingface.co: the local copy first, and the size said before any download."""

import fnmatch
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import HfApi, constants, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError, RepositoryNotFoundError

from threem.errors import DownloadError, SetupError

log = logging.getLogger(__name__)

TIMEOUT = 6  # seconds


def fetch(
    repository: str, files: list[str], revision: str | None = None, *, exactly: bool = False, also: Sequence[str] = ()
) -> Path:
    """The local folder that holds these files of a repository. Its name is the revision that it holds.

    A file's name may be a pattern. A `repository` that is a folder with those files stands for itself.
    `also` are downloaded with them, where the repository has them.
    """
    if _holds(Path(repository), files):
        return Path(repository).absolute()
    moves = bool(revision and exactly and not re.fullmatch(r"[0-9a-f]{40}", revision))  # a branch, asked for by name
    try:
        return (None if moves else local_copy(repository, files, revision)) or _download(
            repository, files, revision, also
        )
    except Exception as error:  # the client lets errors of several HTTP libraries through
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (403, 404)
        if revision and refused and not exactly:  # a mirror may hold the main branch alone
            folder = fetch(repository, files)
            log.warning("Revision %.8s of %s cannot be had; using %.8s.", revision, repository, folder.name)
            return folder
        if kept := local_copy(repository, files, revision) or (None if revision else _any_local(repository, files)):
            log.warning("Cannot reach the newest %s; using the copy on this machine, %.8s.", repository, kept.name)
            return kept
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
        misnamed = refused or isinstance(error, HFValidationError | RepositoryNotFoundError | LookupError)
        raise (SetupError if misnamed else DownloadError)(
            f"{repository} is not on this machine and could not be downloaded from huggingface.co: {reason}"
        ) from error


def local_copy(repository: str, files: list[str], revision: str | None) -> Path | None:
    try:
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=files, local_files_only=True))
    except (LocalEntryNotFoundError, ValueError):
        return None
    return folder if _holds(folder, files) else None


def _any_local(repository: str, files: list[str]) -> Path | None:
    """A download by hash does not record which revision is the main one."""
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
    return max((one for one in snapshots.glob("*") if _holds(one, files)), key=os.path.getmtime, default=None)


def _holds(folder: Path, files: list[str]) -> bool:
    found = [path.name for name in files for path in folder.glob(name) if path.is_file()]
    parts = [int(match[1]) for name in found if (match := re.search(r"-of-(\d+)\.", name))]  # of a large model
    return all(fnmatch.filter(found, name) for name in files) and len(parts) >= max(parts, default=0)


def _download(repository: str, files: list[str], revision: str | None, also: Sequence[str]) -> Path:
    HfApi().repo_info(repository, revision=revision, timeout=TIMEOUT)  # the download would wait for ever on silence
    patterns = [*files, *also]
    plan = snapshot_download(repository, revision=revision, allow_patterns=patterns, dry_run=True)
    if missing := [name for name in files if not fnmatch.filter([file.filename for file in plan], name)]:
        raise LookupError(f"it has no {', '.join(missing)}")
    size = sum(file.file_size or 0 for file in plan if file.will_download)
    if size:
        log.info("Downloading %s (%.0f MB). This happens once.", repository, size / 1e6)
    return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
