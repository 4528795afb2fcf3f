"""`threem tag`: a title, a description, alt text and keywords for each photo, as XMP."""

import codecs
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threem import progress
from threem.asking import RequestTemplate
from threem.captioner import stream_captions
from threem.data.notes import notes_for
from threem.errors import ConfigError, MetadataError, PhotoError, first_few
from threem.extras import require_extra
from threem.files import StrPath
from threem.photos.bounds import Bounds
from threem.photos.finding import existing_paths, find_photos
from threem.photos.loading import Photo
from threem.request import Frame
from threem.text.styles import FACTUAL
from threem.writers.base import PhotoRequest, Writer
from threem.writers.sources import find_source

if TYPE_CHECKING:
    from threem.metadata.shots import Mode, Shot, TagOptions

log = logging.getLogger(__name__)

ALT_CHARS = 250  # IPTC's limit for the field


@dataclass(frozen=True)
class Tagged:
    image: str
    files: tuple[str, ...]  # that were written, or would be
    added: dict[
        str, str
    ]  # of title, description, alt and keywords, what the model wrote; with `undo`, what was removed
    scene: str | None = None  # whose line the description is, where it was chosen


@dataclass(frozen=True)
class TagResult:
    tagged: tuple[Tagged, ...]
    finished: int  # photos that had nothing to do: an earlier run tagged them or, with `undo` and `redo`, none did
    skipped: tuple[str, ...]  # photos that could not be read, or whose metadata was left alone


def tag(
    paths: Iterable[StrPath] | StrPath,
    *,
    model: StrPath | None = None,
    endpoint: str | None = None,
    style: str | None = None,
    voice: str | None = None,
    note: str | None = None,
    notes: Mapping[Any, str] | StrPath | None = None,
    note_from: Iterable[str] | str = (),
    language: str | None = None,
    encoding: str | None = None,
    embed: bool = False,
    naming: str = "full",
    dry_run: bool = False,
    overwrite: bool = False,
    undo: bool = False,
    redo: bool = False,
    device: str = "auto",
    precision: str = "auto",
    on_tagged: Callable[[Tagged], object] | None = None,
) -> TagResult:
    """Tag photos and folders. Called again, it does only the new photos. `notes` may be a table's path.

    `undo` removes what threem wrote and nobody has changed since, and `redo` writes just that again.
    """
    require_extra("library", "tag", "exiv2", "lxml")
    from threem.metadata.shots import TagOptions
    from threem.metadata.sidecars import SidecarNames

    if naming not in ("full", "stem"):
        raise ConfigError(f"naming is full or stem, not {naming!r}.")
    if style is not None and voice is not None:
        raise ConfigError("A description has one voice. Give --style or --voice, and not both.")
    bounds = Bounds(named := existing_paths(paths))
    options = TagOptions(
        _mode(overwrite, undo, redo), SidecarNames(naming), embed, _checked(encoding), dry_run, bounds.holds
    )
    source = None if undo else find_source(model, endpoint)
    if source and not {"title", "keywords", FACTUAL} <= set(source.capabilities.styles):
        raise ConfigError("This model cannot write a title and keywords. everyday can: use -m everyday.")
    found = find_photos(named, bounds.enters)
    run = _Run(on_tagged)
    for link in bounds.links_out:
        run.skip(
            PhotoError(f"{link} is a link to a folder outside what you named. Name that folder to tag it.", str(link))
        )
    if source is None:
        run.plan(found, options)
        run.undo()
        return run.result()
    template = RequestTemplate.checked(
        source.capabilities,
        None if voice is not None else style or FACTUAL,
        None if voice is None else [voice],
        note=note,
        notes=notes_for(notes, list(found), encoding),
        note_from=note_from,
        language=language,
    )
    run.plan(found, options)
    if wanted := run.write_known_values():
        if source.manifest and template.voices[0] in source.manifest.chosen_styles:
            template.album.extend(run.kept_descriptions())
        run.caption(source.load(device, precision), template, wanted)
    return run.result()


@dataclass
class _Run:
    on_tagged: Callable[[Tagged], object] | None
    pending: dict[str, "Shot"] = field(default_factory=dict)
    finished: list["Shot"] = field(default_factory=list)
    tagged: list[Tagged] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def plan(self, found: Mapping[str, list[str]], options: "TagOptions") -> None:
        from threem.metadata.shots import Shot

        goes_back = options.mode in ("undo", "redo")
        unrecorded, mended = [], []
        for photo, raws in found.items():
            with self._skipping(photo):
                shot = Shot([Path(file) for file in (photo, *raws)], options)
                if options.mode != "undo" and shot.mend():
                    mended.append(photo)
                if shot.places:
                    shot.check_writable()
                    self.pending[photo] = shot
                if goes_back and shot.has_unrecorded_tags():
                    unrecorded.append(photo)
                elif not shot.places:
                    self.finished.append(shot)
        if mended:
            did = "would get" if options.dry_run else "got"
            log.info(
                "%d sidecars of threem 0.2 %s the metadata that they hid: %s.", len(mended), did, first_few(mended)
            )
        if unrecorded:
            log.warning(
                "threem 0.2 tagged %d photos and kept no record, so this cannot tell its values from yours, and "
                "leaves them: %s.",
                len(unrecorded),
                first_few(unrecorded),
            )
            self.skipped += unrecorded
        if self.finished:
            state = "have nothing that threem wrote" if goes_back else "are tagged already"
            log.info("%s photos %s.", f"{len(self.finished):,}", state)
        self._report_unembedded()

    def kept_descriptions(self) -> Iterator[str]:
        for shot in self.finished:
            with suppress(MetadataError, OSError):
                yield shot.description()

    def undo(self) -> None:
        for photo, shot in self.pending.items():
            with self._skipping(photo):
                self._done(photo, shot.undo())

    def write_known_values(self) -> dict[str, list[str]]:
        """Finish the photos that need no model, and give the fields that each of the rest needs."""
        wanted = {}
        for photo, shot in self.pending.items():
            with self._skipping(photo):
                if fields := shot.fields_to_caption():
                    wanted[photo] = fields
                else:
                    self._done(photo, shot.write({}))
        return wanted

    def caption(self, writer: Writer, template: RequestTemplate, wanted: Mapping[str, list[str]]) -> None:
        def requests_for(photo: Photo) -> list[PhotoRequest]:
            [described] = template.requests_for(photo)
            plain = replace(described, album=None)
            requests = {
                "title": replace(plain, voice="title"),
                "description": described,
                "alt": replace(plain, voice=FACTUAL, frame=Frame(max_chars=ALT_CHARS)),
                "keywords": replace(plain, voice="keywords"),
            }
            return [requests[name] for name in wanted[str(photo)]]

        progress.report("Tagging", 0, len(wanted))
        for captions in stream_captions(writer, wanted, requests_for, writer.decoding(n=1), self.skip):
            photo = str(captions[0].image)
            with self._skipping(photo):
                if not all(one.finished for one in captions):
                    raise MetadataError(f"{photo} is not tagged, so that a later run tries it again.")
                texts = {name: one.text for name, one in zip(wanted[photo], captions, strict=True)}
                scene = next((one.scene for one in captions if one.scene), None)
                self._done(photo, self.pending[photo].write(texts), scene)
            progress.report("Tagging", captions[0].index + 1, len(wanted))

    def result(self) -> TagResult:
        return TagResult(tuple(self.tagged), len(self.finished), tuple(self.skipped))

    def skip(self, error: PhotoError) -> None:
        log.warning("%s Skipped.", error)
        self.skipped.append(str(error.image))

    def _done(self, photo: str, values: dict[str, str], scene: str | None = None) -> None:
        files = tuple(os.fspath(place.path) for place in self.pending[photo].places)
        self.tagged.append(Tagged(photo, files, values, scene))
        if self.on_tagged:
            self.on_tagged(self.tagged[-1])

    def _report_unembedded(self) -> None:
        by_reason = defaultdict(list)
        for shot in self.pending.values():
            for file, reason in shot.unembedded.items():
                by_reason[reason].append(str(file))
        for reason, files in by_reason.items():
            log.warning("A sidecar is written for %s: %s.", first_few(files), reason)

    @contextmanager
    def _skipping(self, photo: str) -> Iterator[None]:
        """One photo's trouble does not stop the rest. A full disk does."""
        try:
            yield
        except MetadataError as error:
            self.skip(PhotoError(str(error), photo))
        except (PermissionError, FileNotFoundError) as error:
            self.skip(PhotoError(f"{error.filename}: {error.strerror}.", photo))


def _mode(overwrite: bool, undo: bool, redo: bool) -> "Mode":
    if overwrite + undo + redo > 1:
        raise ConfigError("Give one of --overwrite, --undo and --redo.")
    return "overwrite" if overwrite else "undo" if undo else "redo" if redo else "add"


def _checked(encoding: str | None) -> str | None:
    try:
        return encoding and codecs.lookup(encoding).name
    except LookupError:
        raise ConfigError(f"Unknown encoding {encoding!r}. cp1252 and shift_jis are two that are known.") from None
