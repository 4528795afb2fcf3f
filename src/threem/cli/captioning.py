"""`caption`."""

import hashlib
import itertools
import json
import logging
from argparse import Namespace
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import threem
from threem import progress
from threem.cli.console import emit
from threem.cli.parser import ASKING, DECODING, picked
from threem.data.formats.coco import coco_id
from threem.data.notes import Notes, read_notes
from threem.errors import InputError, PhotoError, first_few
from threem.files import check_writable, sole_writer
from threem.outputs.base import Output, Stream
from threem.outputs.file import File
from threem.outputs.formats import FORMATS, SUFFIX_FORMATS
from threem.outputs.sidecars import Sidecars
from threem.photos.loading import photos_under
from threem.request import Frame
from threem.writers.base import Writer
from threem.writers.sources import ModelSource, find_source

if TYPE_CHECKING:
    from threem.serving.explain import Explanation

log = logging.getLogger(__name__)


def caption(args: Namespace) -> list[PhotoError]:
    with nullcontext() if args.output in (None, "-") else sole_writer(Path(args.output)):
        return _caption(args)


def _caption(args: Namespace) -> list[PhotoError]:
    photos = _find_photos(args.paths)
    source = find_source(args.model)
    notes = read_notes(Path(args.notes), photos, args.encoding) if args.notes else {}
    index, count = args.shard
    if not (photos := photos[len(photos) * (index - 1) // count : len(photos) * index // count]):
        log.info("Shard %d/%d has no photos.", index, count)  # its output is still written, so that all can be joined
    if args.explain:
        check_writable(Path(args.explain), args.overwrite)
    styles = source.capabilities.find_voices(args.styles, args.voices)  # a slip is answered before the model loads
    if Notes(args.note, notes) or args.notes:
        source.capabilities.require("notes")
    Frame(args.prefix or "", args.suffix or "", args.max_chars)
    asked: dict[str, Any] = picked(args, *ASKING) | {"notes": notes}
    writer = source.load(args.device, args.precision)
    captioner = threem.Captioner(writer)
    skipped = list[PhotoError]()
    explanation = _explanation(writer, len(photos)) if args.explain else None
    options = picked(args, *DECODING) | {key: value for key, value in asked.items() if value}
    output = _output(args, source, styles, photos, options)

    def skip(error: PhotoError) -> None:
        log.warning("%s Skipped.", error)
        skipped.append(error)

    pending = output.pending(photos)
    progress.report("Captioning", 0, len(pending))
    for captions in captioner.caption_each(pending, args.styles, voices=args.voices, on_error=skip, **options):
        output.write([one.as_record() for one in captions])
        if explanation:
            explanation.add(captions)
        progress.report("Captioning", captions[0].index + 1, len(pending))
    output.close(empty=not photos)
    if skipped and len(skipped) == len(photos):
        raise PhotoError("No photo could be read.")
    if explanation:
        explanation.write(Path(args.explain))
    if skipped:
        log.warning("Skipped %d of %d photos.", len(skipped), len(photos))
    return skipped


def _explanation(writer: Writer, photos: int) -> "Explanation":
    from threem.serving.explain import Explanation

    return Explanation(writer, photos)


def _find_photos(paths: list[str]) -> list[str]:
    if missing := [path for path in paths if not Path(path).exists()]:
        raise PhotoError(f"No such file or folder: {first_few(missing)}.")
    found = (map(str, photos_under(Path(path))) if Path(path).is_dir() else [path] for path in paths)
    photos = list(dict.fromkeys(itertools.chain.from_iterable(found)))
    if not photos:
        raise PhotoError(f"There are no photos in {first_few(paths)}.")
    return photos


def _output(
    args: Namespace, source: ModelSource, styles: list[str], photos: list[str], options: dict[str, Any]
) -> Output:
    if args.format == "sidecar":
        if args.output:
            raise InputError("Sidecars are written beside their photos, so --format sidecar takes no --output.")
        return Sidecars(styles, args.overwrite)
    name = args.format or SUFFIX_FORMATS.get(Path(args.output or "").suffix.lower(), "text")
    if str(args.output).lower().endswith(".xlsx"):
        raise InputError("threem does not write .xlsx. Name a .csv file, which any spreadsheet opens.")
    ids = Counter(coco_id(Path(photo).name) for photo in photos if name == "coco")
    if shared := [image_id for image_id, count in ids.items() if count > 1]:
        log.warning("Several photos get the same image_id, and only file_name tells them apart: %s.", first_few(shared))
    if args.output in (None, "-"):
        return Stream(FORMATS[name], emit)
    return File(FORMATS[name], Path(args.output), _settings_hash(name, styles, options, source), args.overwrite)


def _settings_hash(form: str, styles: list[str], options: dict[str, Any], source: ModelSource) -> str:
    """An option that 0.1.0 lacked is left out where it is unused, so that a run that it began goes on."""
    used = {key: value for key, value in options.items() if key != "candidates" or value is not None}
    return hashlib.sha256(json.dumps([form, styles, used, source.identity]).encode()).hexdigest()
