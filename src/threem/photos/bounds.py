"""How far a command that writes may go: not out of what the user named, and not into another program's own folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from threem.errors import PhotoError
from threem.photos.names import PACKAGE


class Bounds:
    """A file that is named stands for itself and for its own folder, where its sidecar goes."""

    def __init__(self, named: Iterable[str]) -> None:
        self.links_out: list[Path] = []  # to folders, which were not entered
        self._folders: set[Path] = set()
        for name in named:
            real = Path(os.path.realpath(name))
            if package := _package_of(real):
                raise PhotoError(
                    f"{package} belongs to a photo manager, which a change could damage. Export the photos first."
                )
            self._folders |= {real} if real.is_dir() else {real.parent, Path(os.path.realpath(Path(name).parent))}

    def holds(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return not self._folders.isdisjoint((real, *real.parents)) and not _package_of(real)

    def enters(self, folder: Path) -> bool:
        if not folder.is_symlink() or self.holds(folder):
            return True
        self.links_out.append(folder)
        return False


def _package_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if PACKAGE.fullmatch(folder.name)), None)
