"""Which XMP sidecars belong to a photo, and reading one."""

import os
from collections import defaultdict
from pathlib import Path

from threem.errors import MetadataError
from threem.photos.finding import BESIDE_RAW
from threem.photos.names import is_photo_name
from threem.photos.raw import is_raw_name

MAX_BYTES = 2**26


class SidecarNames:
    """It lists each folder once."""

    def __init__(self, naming: str = "full") -> None:
        self._naming = naming
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def existing(self, photo: Path) -> list[Path]:
        """`beach.jpg.xmp`, `beach.xmp` or both."""
        stems = [photo.name, *([photo.stem] if self._owns_stem(photo) else [])]
        names = [name for stem in stems for name in self._by_stem(photo.parent).get(stem, ())]
        return [photo.with_name(name) for name in names if name.lower().endswith(".xmp")]

    def to_write(self, photo: Path) -> list[Path]:
        """Those that exist, and a new one if there is none or if none has the short name that was asked for."""
        existing = self.existing(photo)
        if self._naming == "stem" and self._owns_stem(photo) and all(one.stem != photo.stem for one in existing):
            return [*existing, photo.with_name(f"{photo.stem}.xmp")]
        return existing or [photo.with_name(f"{photo.name}.xmp")]

    def disputed(self, photo: Path) -> Path | None:
        """`a.xmp`, if it lies beside both `a.jpg` and `a.png`."""
        names = self._by_stem(photo.parent).get(photo.stem, [])
        if self._owns_stem(photo) or any(map(is_raw_name, names)):
            return None
        return next((photo.with_name(name) for name in names if name.lower().endswith(".xmp")), None)

    def _owns_stem(self, photo: Path) -> bool:
        """Of `a.jpg` and `a.png`, neither owns `a.xmp`. A RAW file does, and so does the JPEG of the same shot."""
        names = self._by_stem(photo.parent).get(photo.stem, [])
        if any(map(is_raw_name, names)):
            return is_raw_name(photo) or photo.suffix.lower() in BESIDE_RAW
        return sum(map(is_photo_name, names)) <= 1

    def _by_stem(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._folders:
            self._folders[folder] = defaultdict(list)
            for name in sorted(os.listdir(folder)):
                self._folders[folder][os.path.splitext(name)[0]].append(name)
        return self._folders[folder]


def read_sidecar(sidecar: Path) -> bytes:
    """Empty, if there is no such file."""
    if not os.path.lexists(sidecar):
        return b""
    if not sidecar.is_file() or sidecar.stat().st_size > MAX_BYTES:
        raise MetadataError(f"it is not a file of at most {MAX_BYTES >> 20} MB")
    return sidecar.read_bytes()
