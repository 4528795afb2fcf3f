"""One shot's files, such as a JPEG and its RAW, and what `tag` does to all the places where their tags are kept."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from threem.errors import MetadataError
from threem.metadata.inside import Inside
from threem.metadata.places import Embedded, Place, Sidecar
from threem.metadata.sidecars import SidecarNames
from threem.metadata.tags import FIELDS, TEXT_KEYS, Record, models_values, persons_fields
from threem.metadata.xmp import Packet

Mode = Literal["add", "overwrite", "redo", "undo"]


@dataclass(frozen=True)
class TagOptions:
    mode: Mode
    names: SidecarNames
    embed: bool
    encoding: str | None
    dry_run: bool
    is_within: Callable[[Path], bool]  # whether a path, with its links followed, is in what the user named


class Shot:
    def __init__(self, files: list[Path], options: TagOptions) -> None:
        self._files = files
        self._options = options
        self.unembedded: dict[Path, str] = {}  # each file that gets a sidecar in spite of --embed, with the reason
        sidecars = {path: file for file in reversed(files) for path in options.names.existing(file)}
        if disputed := options.names.disputed(files[0]):
            if options.mode == "undo":
                sidecars[disputed] = files[0]
            elif not sidecars:
                raise MetadataError(
                    f"{disputed} could belong to {files[0].name} or to another photo of that name, and a new sidecar "
                    f"might hide it. Give it its photo's whole name, as in {files[0].name}.xmp."
                )
        self._sidecars = [Sidecar(path, file, options.encoding) for path, file in sorted(sidecars.items())]
        self._insides = [Embedded(file, options.encoding, options.names.existing(file)) for file in files]
        self.places = self._recorded() if options.mode in ("redo", "undo") else self._unfinished()

    def has_unrecorded_tags(self) -> bool:
        """Whether threem 0.2 tagged it, which kept no record of what it wrote."""
        return any(Record.of(packet).earlier for _, packet in self._packets())

    def mend(self) -> bool:
        mended = False
        for sidecar in self._sidecars:
            with _naming(sidecar.path):
                if sidecar.is_tagged() and self._options.is_within(sidecar.path):
                    mended |= sidecar.mend(self._options.dry_run)
        return mended

    def check_writable(self) -> None:
        for place in self.places:
            if not self._options.is_within(place.path):
                raise MetadataError(f"{place.path} is a link to a file outside what you named.")
            path = place.path.resolve()
            locked = path.exists() and not path.stat().st_mode & 0o222
            if locked or not os.access(path.parent, os.W_OK):
                raise MetadataError(f"{path if locked else path.parent} is read-only.")

    def description(self) -> str:
        return next((text for _, packet in self._packets() for text in packet.values(TEXT_KEYS["description"])), "")

    def fields_to_caption(self) -> list[str]:
        """What the model must write. A place that is new to a tagged shot takes the values that the others have."""
        wanted = {field for place in self.places for field in self._fields_for(place)}
        known = self._models_values() if self._options.mode == "add" else {}
        return [field for field in FIELDS if field in wanted and field not in known]

    def write(self, captions: Mapping[str, str]) -> dict[str, str]:
        """The values that were written. Nothing that a person wrote passes from a sidecar into a photo."""
        values = (self._models_values() if self._options.mode == "add" else {}) | dict(captions)
        own = [{field: values[field] for field in self._fields_for(place) if field in values} for place in self.places]
        for place, fields in zip(self.places, own, strict=True):
            with _naming(place.path):
                place.write(fields, self._options.dry_run)
        return {field: values[field] for field in FIELDS if any(field in fields for fields in own)}

    def undo(self) -> dict[str, str]:
        """The values that were removed."""
        values = self._models_values()
        for place in self.places:
            with _naming(place.path):
                if place.is_tagged():  # two photos may share a sidecar
                    place.undo(self._options.dry_run)
        return values

    def _recorded(self) -> list[Place]:
        if self._options.mode == "redo":
            return [place for place, packet in self._packets() if models_values(packet)]
        return [place for place, packet in self._packets() if Record.of(packet) != Record(earlier=True)]

    def _unfinished(self) -> list[Place]:
        options, again = self._options, self._options.mode == "overwrite"
        places: dict[Path, Place] = {sidecar.path: sidecar for sidecar in self._sidecars}
        for inside in self._insides:
            existing = options.names.existing(inside.path)
            if options.embed or not existing:
                if not again and _is_tagged(inside):
                    continue
                if options.embed and self._can_embed(inside):
                    places[inside.path] = inside
                    continue
            for path in options.names.to_write(inside.path):
                places.setdefault(path, Sidecar(path, inside.path, options.encoding, next(iter(existing), None)))
        return [place for place in places.values() if again or not _is_tagged(place)]

    def _can_embed(self, inside: Embedded) -> bool:
        reason = "it is a link to a file outside what you named"
        if self._options.is_within(inside.path):
            with _naming(inside.path):
                reason = inside.refusal(self._options.mode == "overwrite") or ""
        if reason:
            self.unembedded[inside.path] = reason
        return not reason

    def _fields_for(self, place: Place) -> list[str]:
        with _naming(place.path):
            packet = Packet(place.xmp())
            if self._options.mode == "redo":
                return list(models_values(packet))
            theirs = persons_fields(packet, Inside(place.photo).camera)  # a manager may have made it meanwhile
        theirs |= self._persons_fields()  # which also finds out, before the model runs, whether all can be read
        return [field for field in FIELDS if self._options.mode == "overwrite" or field not in theirs]

    def _persons_fields(self) -> set[str]:
        """In any of its files. A text that only the photo has may have been deleted in the sidecar, or may show through
        it, as it does in Immich. Leaving that field empty neither brings the text back nor hides it.
        """
        fields = set[str]()
        camera = list[str]()
        for file in self._files:
            with _naming(file):
                inside = Inside(file, self._options.encoding)
                camera += inside.camera
                fields |= persons_fields(inside.as_packet(), camera)
        for sidecar in self._sidecars:
            with _naming(sidecar.path):
                fields |= persons_fields(Packet(sidecar.xmp()), camera)
        return fields

    def _models_values(self) -> dict[str, str]:
        values: dict[str, str] = {}
        for _, packet in self._packets():
            values = models_values(packet) | values
        return values

    def _packets(self) -> Iterator[tuple[Place, Packet]]:
        """Of the places that threem has tagged."""
        for place in (*self._sidecars, *self._insides):
            with _naming(place.path):
                packet = Packet(place.xmp()) if place.is_tagged() else None
                if packet:
                    Record.of(packet)
            if packet:
                yield place, packet


def _is_tagged(place: Place) -> bool:
    with _naming(place.path):
        return place.is_tagged()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except MetadataError as error:
        raise MetadataError(f"{path} is left alone: {error}.") from error
