"""The two places where a photo's tags are kept: a sidecar, and the photo itself.

Each is read afresh when it is to be changed, and looked at once more just before it is replaced. So an edit that a
manager makes while the model is writing stays.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from threem.errors import MetadataError
from threem.files import editing, replacing
from threem.metadata.containers import SIGNED, Jpeg, container_of
from threem.metadata.inside import Inside
from threem.metadata.keywords import HIERARCHY, LISTS, SUBJECT, TAGS_LIST, all_levels, missing_from_tags_list, new_among
from threem.metadata.sidecars import read_sidecar
from threem.metadata.tags import IMAGE_DESCRIPTION, TEXT_KEYS, Record, undo_values, write_values
from threem.metadata.xmp import NAMESPACES, Packet, qualified

EMBEDDED_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff")
ROOMY_JPEG_XMP = 58_000  # bytes that leave room for the captions and their record
MANAGERS = ("{http://darktable.sf.net/}", "{http://ns.adobe.com/camera-raw-settings/", qualified("digiKam:"))


class Place(ABC):
    def __init__(self, path: Path, photo: Path, encoding: str | None) -> None:
        self.path = path
        self.photo = photo
        self._encoding = encoding

    @abstractmethod
    def xmp(self) -> bytes:
        """Empty, if it has none."""

    @abstractmethod
    def write(self, values: Mapping[str, str], dry_run: bool) -> None: ...

    @abstractmethod
    def undo(self, dry_run: bool) -> None: ...

    def is_tagged(self) -> bool:
        """It parses nothing, so a finished library is passed over quickly."""
        xmp = self.xmp()
        return NAMESPACES["threem"].encode() in xmp and b":Tagged" in xmp

    def inside(self) -> Inside:
        return Inside(self.photo, self._encoding)

    def _replace(self, before: bytes, after: bytes, *, keep_time: bool = False) -> None:
        with editing(self.path, keep_time=keep_time) as scratch:
            scratch.write_bytes(after)
            self._check_unchanged(before)

    def _check_unchanged(self, before: bytes) -> None:
        if (self.path.read_bytes() if self.path.exists() else b"") != before:
            raise MetadataError("another program is changing it")


class Sidecar(Place):
    """`twin` is the photo's sidecar under its other name. A new one starts from that, or else from the photo."""

    def __init__(self, path: Path, photo: Path, encoding: str | None, twin: Path | None = None) -> None:
        super().__init__(path, photo, encoding)
        self._twin = twin

    def xmp(self) -> bytes:
        return read_sidecar(self.path)

    def write(self, values: Mapping[str, str], dry_run: bool) -> None:
        before, inside = self.xmp(), self.inside()
        own = inside.as_packet()
        start = before.strip() or (read_sidecar(self._twin) if self._twin else b"")
        packet = Packet(start) if start else own
        # Where only the photo has keywords, they may have been deleted here, so they are not copied. Immich shows them
        # all the same, for as long as the sidecar has no nested list.
        has_own_keywords = set(packet.values(SUBJECT)) - set(Record.of(packet).keywords)
        has_lists = has_own_keywords or packet.has(TAGS_LIST) or packet.has(HIERARCHY)
        flat_only = any(map(own.has, LISTS)) and not has_lists
        shows_through = inside.has("Exif.Image.ImageDescription") or own.has(IMAGE_DESCRIPTION)
        write_values(
            packet, values, is_new=not self.path.exists(), flat_only=flat_only, hide_image_description=shows_through
        )
        if not dry_run:
            self._save(before, bytes(packet))

    def undo(self, dry_run: bool) -> None:
        packet = Packet(before := self.xmp())
        nothing_left = undo_values(packet)
        if dry_run:
            return
        if nothing_left:
            self._check_unchanged(before)
            self.path.unlink()
        else:
            self._replace(before, bytes(packet))

    def mend(self, dry_run: bool) -> bool:
        """Give a sidecar that threem 0.2 made all that it hides of its photo. True if it lacked something.

        One that a manager has written to since is the user's own, and what it lacks may have been deleted.
        """
        if b":Record" in (before := self.xmp()):
            return False
        packet = Packet(before)
        if any(name.startswith(MANAGERS) for name in packet.properties() - {qualified(TAGS_LIST)}):
            return False
        digest, had_hierarchy = packet.digest(), packet.has(HIERARCHY)
        packet.fill_from(self.inside().as_packet())
        bent = [path.replace("|", "/") for path in packet.values(HIERARCHY) if "/" in path]
        packet.discard(TAGS_LIST, bent)
        packet.add(TAGS_LIST, missing_from_tags_list(packet))
        if packet.has(HIERARCHY) and not had_hierarchy:
            levels = [level for path in packet.values(HIERARCHY) for level in path.split("|")]
            packet.add(HIERARCHY, new_among(packet.values(SUBJECT), levels))
        private = self.path.stat().st_mode & 0o044 & ~self.photo.stat().st_mode
        if packet.digest() == digest and not private:
            return False
        Record(earlier=True).save(packet)
        if not dry_run:
            self._replace(before, bytes(packet))
            self.path.chmod(self.path.stat().st_mode & (self.photo.stat().st_mode | 0o700))
        return True

    def _save(self, before: bytes, after: bytes) -> None:
        if self.path.exists():
            return self._replace(before, after)
        status = self.photo.stat()
        with replacing(self.path) as scratch:  # only those who may see the photo may see what is said of it
            scratch.touch(0o600)
            scratch.write_bytes(after)
            with suppress(PermissionError, AttributeError):
                os.chown(scratch, status.st_uid, status.st_gid)
            with suppress(PermissionError):  # a memory card's file system has no permissions
                scratch.chmod(status.st_mode & 0o666 | 0o600)
            self._check_unchanged(before)
        return None


class Embedded(Place):
    def __init__(self, photo: Path, encoding: str | None, sidecars: Sequence[Path] = ()) -> None:
        super().__init__(photo, photo, encoding)
        self._sidecars = sidecars

    def xmp(self) -> bytes:
        return self.inside().xmp if self.path.suffix.lower() in EMBEDDED_SUFFIXES else b""

    def refusal(self, overwrite: bool) -> str | None:
        """Why it cannot be written into, if it cannot."""
        inside = self.inside()
        if self.path.suffix.lower() not in EMBEDDED_SUFFIXES or inside.is_raw():
            return "only JPEG, PNG, WebP and TIFF files are written into"
        try:
            container = container_of(self.path.read_bytes())
            packet = Packet(container.xmp)
        except MetadataError as error:
            return str(error)
        if packet.has("dcterms:provenance") or self.path.with_suffix(".c2pa").exists():
            return SIGNED
        if inside.xmp.strip() and not container.xmp.strip():
            return "its XMP is in an unusual place"
        if isinstance(container, Jpeg) and len(bytes(packet)) > ROOMY_JPEG_XMP:
            return "a JPEG holds at most 64 kB of XMP"
        if isinstance(container, Jpeg) and container.has_unindexed_preview() and inside.has("Exif.Photo.MakerNote"):
            return "its maker note may point at the preview after the image, which would move"
        if overwrite and any(inside.older_values(TEXT_KEYS[field]) for field in ("title", "description")):
            return "its IPTC or Exif has a title or a description, which would stay beside the new one"
        return None

    def write(self, values: Mapping[str, str], dry_run: bool) -> None:
        container = container_of(before := self.path.read_bytes())
        packet = Packet(container.xmp)
        write_values(packet, values, is_new=not container.xmp, older_keywords=self._living_keywords())
        after = container.with_xmp(bytes(packet))
        if not dry_run:
            self._replace(before, after, keep_time=True)

    def undo(self, dry_run: bool) -> None:
        container = container_of(before := self.path.read_bytes())
        packet = Packet(container.xmp)
        after = container.with_xmp(b"" if undo_values(packet) else bytes(packet))
        if not dry_run:
            self._replace(before, after, keep_time=True)

    def _living_keywords(self) -> list[str]:
        """Of IPTC's and Exif's, those that were not deleted in a sidecar."""
        older = self.inside().older_keywords()
        deleted = [one for path in self._sidecars for one in new_among(older, all_levels(Packet(read_sidecar(path))))]
        return new_among(older, deleted)
