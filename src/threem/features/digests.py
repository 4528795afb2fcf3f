"""The content hashes of a data set's photos, remembered so that opening a large set does not read every photo."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from threem.features.cache import features_folder
from threem.files import write_file
from threem.photos.loading import photo_digest

SETTLED = 3e9  # nanoseconds; a file written since then could change again within one tick of its clock


class Digests:
    """A hash is trusted while the file's size, inode and both of its times stand. Nothing can set the second back."""

    def __init__(self, data: Path) -> None:
        key = hashlib.sha256(os.fsencode(data.resolve())).hexdigest()[:16]
        self._file = features_folder() / f"digests-{key}" / "digests.json"
        self._changed = False
        self._prefix_cache: dict[str, Any] = {}
        with suppress(OSError, ValueError, TypeError):
            self._prefix_cache = dict(json.loads(self._file.read_bytes()))

    def of(self, image: str, path: Path) -> str:
        try:
            status = os.stat(path)
        except OSError:
            return photo_digest(path)  # which says what is wrong
        stamp = f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns} "
        known = str(self._prefix_cache.get(image))
        if known.startswith(stamp) and known[len(stamp) :].isalnum() and len(known) == len(stamp) + 64:
            return known[len(stamp) :]
        digest = photo_digest(path)
        if time.time_ns() - status.st_ctime_ns > SETTLED and os.name != "nt":  # there, ctime is the creation's
            self._prefix_cache[image] = stamp + digest
            self._changed = True
        return digest

    def save(self) -> None:
        if self._changed:
            with suppress(OSError):
                write_file(self._file, json.dumps(self._prefix_cache), durable=False)
