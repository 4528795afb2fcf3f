"""One shot's files, such as a JPEG and its RAW, and all the places where its tags are kept."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from threem.errors import MetadataError
from threem.metadata.embedded import Embedded
from threem.metadata.sidecars import Sidecar, SidecarNames
from threem.metadata.xmp import TEXT_KEYS, Tags, split_keywords


class Shot:
    def __init__(self, files: list[Path], names: SidecarNames, embed: bool) -> None:
        self._files = files
        self._sidecars = list(dict.fromkeys(sidecar for file in files for sidecar in names.existing(file)))
        self.needs_sidecar = False  # although it was asked to embed
        targets: dict[Path, Embedded | Sidecar] = {path: Sidecar(path) for path in self._sidecars}
        for file in files:
            with _naming(file):
                writable = embed and Embedded(file).is_writable()
            if writable:
                targets[file] = Embedded(file)
            else:
                self.needs_sidecar |= embed
                targets |= {path: Sidecar(path) for path in names.to_write(file)}
        self._targets = list(targets.values())

    def is_tagged(self) -> bool:
        for target in self._targets:
            with _naming(target.path):
                if not target.is_tagged():
                    return False
        return True

    def check_writable(self) -> None:
        for path in (target.path.resolve() for target in self._targets):
            locked = path.exists() and not path.stat().st_mode & 0o222
            if locked or not os.access(path.parent, os.W_OK):
                raise MetadataError(f"{path if locked else path.parent} is read-only.")

    def read(self) -> Tags:
        """What the shot has already. As in the photo managers, a sidecar comes before the file itself."""
        tags = Tags()
        for path in self._sidecars:
            with _naming(path):
                tags = tags.over(Sidecar(path).read())
        for file in self._files:
            with suppress(MetadataError):  # a sidecar can be written all the same, and `merge` embeds in no such file
                tags = tags.over(Embedded(file).read())
        return tags

    def merge(self, added: Mapping[str, str], overwrite: bool, dry_run: bool) -> list[Path]:
        """Every target also gets what the others have, or a new sidecar would hide the photo's own title."""
        keywords = split_keywords(added.get("keywords", ""))
        new = Tags({name: added[name] for name in TEXT_KEYS if name in added}, keywords, keywords)
        old = self.read()
        tags = old.over(new)
        if overwrite:
            tags = Tags(new.over(old).texts, tags.keywords, tags.tag_paths)
        for target in self._targets:
            with _naming(target.path):
                target.merge(tags, overwrite, dry_run)
        return [target.path for target in self._targets]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except MetadataError as error:
        raise MetadataError(f"{path} is left alone: {error}.") from error
