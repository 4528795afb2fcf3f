"""Where threem keeps things, and how it writes them so that a crash leaves no half file."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from threem.errors import InputError

StrPath = str | os.PathLike[str]


def cache_root() -> Path:
    """`THREEM_CACHE`, or else the platform's cache folder."""
    return Path(os.environ.get("THREEM_CACHE") or platformdirs.user_cache_dir("threem")).expanduser()


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block ends well.

    `durable=False` skips the flush to disk, for files that are checked when read and can be made again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with _naming(path):
            yield scratch
            if durable:
                with scratch.open("r+b") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def editing(path: Path, *, keep_time: bool = False) -> Iterator[Path]:
    """`replacing`, for a user's own file. Its permissions, owner and extended attributes stay, as do symbolic links."""
    real = path.resolve()
    status = real.stat()
    if not (status.st_mode & 0o222 and os.access(real, os.W_OK)):  # a rename would get around that
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    with replacing(real) as scratch:
        scratch.touch(0o600)
        yield scratch
        with suppress(PermissionError, AttributeError):  # only root may give a file away, and Windows has no owners
            os.chown(scratch, status.st_uid, status.st_gid)
        shutil.copystat(real, scratch)
        if not keep_time:
            os.utime(scratch)  # or photo managers would not see the change


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The error of a full disk names no file."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse if another process is writing this file."""
    check_writable(path, overwrite=True)
    with locked(
        path.with_name(f".{path.name}.lock"), f"Another run is writing {path}. Wait for it, or name another file."
    ):
        yield


@contextmanager
def locked(lock_file: Path, refusal: str) -> Iterator[None]:
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(refusal) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes it on release
            os.unlink(lock.lock_file)
        lock.release()


def append_to(path: Path, text: str) -> None:
    with _naming(path), path.open("ab") as file:
        file.write(text.encode(errors="surrogateescape"))


def write_file(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as scratch:
        scratch.write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse, before any long work, an output file that could not or should not be written."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device; name a file to write.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Pass --overwrite to replace it.")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")
