"""A folder of arrays that can be made again, with one small file for each entry.

An entry appears by a rename and carries a checksum. So processes share the cache without locks, a killed one
leaves no half entry, and a damaged entry reads as missing and is made again.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from threem.files import write_file

Entry = dict[str, np.ndarray]


class DiskCache:
    """The entries of one kind that were made with one set of settings."""

    def __init__(self, parent: Path, kind: str, settings: Mapping[str, object]) -> None:
        key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        self.folder = parent / f"{kind}-{key[:16]}"

    def has(self, digest: str) -> bool:
        return os.path.exists(self._path(digest))

    def get(self, digest: str) -> Entry | None:
        """The file is mapped into memory, and only for as long as it takes to check and copy it."""
        try:
            with safetensors.safe_open(self._path(digest), "numpy") as file:
                entry = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                intact = (file.metadata() or {}).get("crc32") == _checksum(entry)
        except (OSError, TypeError, safetensors.SafetensorError):
            return None
        return entry if intact else None

    def put(self, digest: str, entry: Entry) -> None:
        entry = {name: np.ascontiguousarray(array) for name, array in entry.items()}
        write_file(Path(self._path(digest)), safetensors.numpy.save(entry, {"crc32": _checksum(entry)}), durable=False)

    def _path(self, digest: str) -> str:
        return f"{self.folder}/{digest[:2]}/{digest}.safetensors"


def _checksum(entry: Entry) -> str:
    crc = 0
    for name, array in sorted(entry.items()):
        crc = zlib.crc32(array.data, zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), crc))
    return str(crc)
