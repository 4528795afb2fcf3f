"""`threem tag`: a title, a description, alt text and keywords for each photo, as XMP."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threem import progress
from threem.asking import RequestTemplate
from threem.captioner import stream_captions
from threem.data.notes import notes_for
from threem.errors import ConfigError, MetadataError, PhotoError
from threem.extras import require_extra
from threem.files import StrPath
from threem.photos.finding import find_photos
from threem.photos.loading import Photo
from threem.request import Frame
from threem.text.styles import FACTUAL
from threem.writers.base import PhotoRequest
from threem.writers.sources import find_source

if TYPE_CHECKING:
    from threem.metadata.shots import Shot

log = logging.getLogger(__name__)

ALT_CHARS = 250  # IPTC's limit for the field


@dataclass(frozen=True)
class Tagged:
    image: str
    files: tuple[str, ...]  # that were written, or would be
    added: dict[str, str]  # of title, description, alt and keywords, what the model wrote


@dataclass(frozen=True)
class TagResult:
    tagged: tuple[Tagged, ...]
    finished: int  # photos that an earlier run tagged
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
    device: str = "auto",
    precision: str = "auto",
    on_tagged: Callable[[Tagged], object] | None = None,
) -> TagResult:
    """Tag photos and folders. Called again, it does only the new photos. `notes` may be a table's path."""
    require_extra("library", "tag", "exiv2")
    from threem.metadata.shots import Shot
    from threem.metadata.sidecars import SidecarNames

    if naming not in ("full", "stem"):
        raise ConfigError(f"naming is full or stem, not {naming!r}.")
    if style is not None and voice is not None:
        raise ConfigError("A description has one voice. Give --style or --voice, and not both.")
    source = find_source(model, endpoint)
    if not {"title", "keywords", FACTUAL} <= set(source.capabilities.styles):
        raise ConfigError("This model cannot write a title and keywords. everyday can: use -m everyday.")
    found = find_photos(paths)
    template = RequestTemplate.checked(
        source.capabilities,
        None if voice is not None else style or FACTUAL,
        None if voice is None else [voice],
        note=note,
        notes=notes_for(notes, list(found), encoding),
        note_from=note_from,
        language=language,
    )
    skipped: list[str] = []

    def skip(error: PhotoError) -> None:
        log.warning("%s Skipped.", error)
        skipped.append(str(error.image))

    names = SidecarNames(naming)
    shots: dict[str, Shot] = {}
    for photo, raws in found.items():
        with _skipping(photo, skip):
            shot = Shot([Path(file) for file in (photo, *raws)], names, embed)
            if overwrite or not shot.is_tagged():
                shot.check_writable()
                shots[photo] = shot
    finished = len(found) - len(shots) - len(skipped)
    if finished:
        log.info("%s photos are tagged already.", f"{finished:,}")
    wanted = {}
    for photo, shot in shots.items():
        with _skipping(photo, skip):
            wanted[photo] = _fields_to_write(shot, overwrite)
    if unembedded := sum(shots[photo].needs_sidecar for photo in wanted):
        log.info("%d photos get a sidecar: only JPEG, PNG, WebP and TIFF files are written into.", unembedded)

    def requests_for(photo: Photo) -> list[PhotoRequest]:
        [described] = template.requests_for(photo)
        requests = {
            "title": replace(described, voice="title"),
            "description": described,
            "alt": replace(described, voice=FACTUAL, frame=Frame(max_chars=ALT_CHARS)),
            "keywords": replace(described, voice="keywords"),
        }
        return [requests[name] for name in wanted[str(photo)]]

    tagged = []
    if wanted:
        writer = source.load(device, precision)
        progress.report("Tagging", 0, len(wanted))
        for captions in stream_captions(writer, wanted, requests_for, writer.decoding(n=1), skip):
            photo = str(captions[0].image)
            added = {name: one.text for name, one in zip(wanted[photo], captions, strict=True)}
            with _skipping(photo, skip):
                if not all(one.finished for one in captions):
                    raise MetadataError(f"{photo} is not tagged, so that a later run tries it again.")
                files = shots[photo].merge(added, overwrite, dry_run)
                tagged.append(Tagged(photo, tuple(map(os.fspath, files)), added))
                if on_tagged:
                    on_tagged(tagged[-1])
            progress.report("Tagging", captions[0].index + 1, len(wanted))
    return TagResult(tuple(tagged), finished, tuple(skipped))


def _fields_to_write(shot: "Shot", overwrite: bool) -> list[str]:
    kept = shot.read().texts
    return [name for name in ("title", "description", "alt") if overwrite or name not in kept] + ["keywords"]


@contextmanager
def _skipping(photo: str, skip: Callable[[PhotoError], None]) -> Iterator[None]:
    """One photo's trouble does not stop the rest. A full disk does."""
    try:
        yield
    except MetadataError as error:
        skip(PhotoError(str(error), photo))
    except (PermissionError, FileNotFoundError) as error:
        skip(PhotoError(f"{error.filename}: {error.strerror}.", photo))
