"""`caption`."""

import hashlib
import json
import logging
from argparse import Namespace
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from threem import progress
from threem.asking import RequestTemplate
from threem.captioner import stream_captions
from threem.cli.console import emit
from threem.cli.parser import ASKING, DECODING, picked
from threem.data.formats.coco import coco_id
from threem.data.notes import notes_for
from threem.errors import InputError, PhotoError, first_few
from threem.files import check_writable, sole_writer
from threem.outputs.base import Output, Stream
from threem.outputs.file import File, journal_of
from threem.outputs.formats import FORMATS, format_for
from threem.outputs.sidecars import Sidecars
from threem.outputs.update import Update
from threem.photos.finding import find_photos
from threem.photos.loading import Photo
from threem.writers.base import PhotoRequest, Writer
from threem.writers.sources import ModelSource, find_source

if TYPE_CHECKING:
    from threem.serving.explain import Explanation

log = logging.getLogger(__name__)


def caption(args: Namespace) -> list[PhotoError]:
    with nullcontext() if args.output in (None, "-") else sole_writer(Path(args.output)):
        return _caption(args)


def _caption(args: Namespace) -> list[PhotoError]:
    """Whatever can be wrong with the command is found before the model loads."""
    photos = list(find_photos(args.paths))
    source = find_source(args.model, args.endpoint)
    if args.notes:
        source.capabilities.require("notes")
    asked: dict[str, Any] = picked(args, *ASKING) | {"notes": notes_for(args.notes, photos, args.encoding)}
    template = RequestTemplate.checked(source.capabilities, args.styles, args.voices, encoding=args.encoding, **asked)
    index, count = args.shard
    if not (photos := photos[len(photos) * (index - 1) // count : len(photos) * index // count]):
        log.info("Shard %d/%d has no photos.", index, count)  # its output is still written, so that all can be joined
    if args.explain:
        check_writable(Path(args.explain), args.overwrite)
    settings = picked(args, *DECODING) | {
        key: value for key, value in (asked | {"examples": template.examples}).items() if value
    }
    output = _output(args, source, template.voices, photos, settings)
    writer = source.load(args.device, args.precision)
    options = writer.decoding(**picked(args, *DECODING))
    explanation = _explanation(writer, len(photos)) if args.explain else None
    skipped = list[PhotoError]()

    def skip(error: PhotoError) -> None:
        log.warning("%s Skipped.", error)
        skipped.append(error)

    def requests_for(photo: Photo) -> list[PhotoRequest]:
        return [request for request in template.requests_for(photo) if output.lacks(str(photo), request.voice)]

    pending = output.pending(photos)
    if pending:
        template.album.extend(output.kept_captions())
    progress.report("Captioning", 0, len(pending))
    for captions in stream_captions(writer, pending, requests_for, options, skip):
        output.write([one.as_record() for one in captions])
        if explanation:
            explanation.add(captions)
        progress.report("Captioning", captions[0].index + 1, len(pending))
    output.close(empty=not photos)
    if skipped and len(skipped) == len(photos):
        raise PhotoError("No photo could be read or captioned.")
    if explanation:
        explanation.write(Path(args.explain))
    if skipped:
        log.warning("Skipped %d of %d photos.", len(skipped), len(photos))
    return skipped


def _explanation(writer: Writer, photos: int) -> "Explanation":
    from threem.serving.explain import Explanation

    return Explanation(writer, photos)


def _output(
    args: Namespace, source: ModelSource, styles: list[str], photos: list[str], options: dict[str, Any]
) -> Output:
    if args.update and args.overwrite:
        raise InputError("--update keeps what is there, and --overwrite replaces it. Give one of them.")
    if args.format == "sidecar":
        if args.output:
            raise InputError("Sidecars are written beside their photos, so --format sidecar takes no --output.")
        return Sidecars(styles, args.overwrite)
    if args.update and args.output in (None, "-"):
        raise InputError("--update adds to a file. Name it with -o.")
    name = format_for(args.output, args.format)
    ids = Counter(coco_id(Path(photo).name) for photo in photos if name == "coco")
    if shared := [image_id for image_id, count in ids.items() if count > 1]:
        log.warning("Several photos get the same image_id, and only file_name tells them apart: %s.", first_few(shared))
    if args.output in (None, "-"):
        return Stream(FORMATS[name], emit)
    path = Path(args.output)
    still_open = FORMATS[name].closing and journal_of(path).exists()  # it cannot be parsed until its run has ended
    if args.update and path.exists() and not still_open:
        return Update(name, path, styles, args.encoding)
    return File(FORMATS[name], path, _settings_hash(name, styles, options, source), args.overwrite)


def _settings_hash(form: str, styles: list[str], options: dict[str, Any], source: ModelSource) -> str:
    """An option that 0.1.0 lacked is left out where it is unused, so that a run that it began goes on."""
    used = {key: value for key, value in options.items() if key != "candidates" or value is not None}
    return hashlib.sha256(json.dumps([form, styles, used, source.identity]).encode()).hexdigest()
