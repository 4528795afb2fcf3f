"""`teach`."""

import json
import logging
import shlex
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import threem
from threem.cli.console import as_argument
from threem.cli.parser import picked
from threem.evaluation.voice import VoiceReport
from threem.text.display import aligned, printable

log = logging.getLogger(__name__)

SHOWN = 5
WRITERS = {"captions": "the new style", "examples": "your examples", "plain": "plain captions"}


def teach(args: Namespace) -> Sequence[str]:
    options = picked(
        args, "style", "from_style", "model", "text_only", "epochs", "seed", "images", "encoding", "overwrite"
    )
    options |= picked(args, "device", "precision")
    result = threem.teach(args.data, args.output, settings=dict(args.set), columns=dict(args.column), **options)
    if args.format == "json":
        print(json.dumps(asdict(result), default=str, indent=1))
    else:
        source = "sentences alone" if result.text_only else "examples"
        held = len(result.report.held_out)
        print(printable(f"Learned {result.style!r} from {result.examples:,} {source}. {held} more were held out:"))
        print(*_blocks(result.report, "scene words" if result.text_only else "photo"), sep="\n\n")
    log.info("Try it: threem caption PHOTO -m %s -s %s", as_argument(result.path), shlex.quote(result.style))
    return result.skipped


def _blocks(report: VoiceReport, given: str) -> list[str]:
    blocks = [
        aligned([[given, one.image or one.scene_words or ""], ["  yours", one.example], ["  model", one.caption]])
        for one in report.held_out[:SHOWN]
    ]
    if report.photos:
        rows = [[Path(photo).name, caption] for photo, caption in report.photos.items()]
        blocks.append(aligned([["real photo", "the model's caption"], *rows]))
    if report.habits:
        rows = [[f'"{habit}"', f"{share:.0f}%"] for habit, share in report.habits.items()]
        blocks.append(aligned([["habits of your examples", "in the model's captions"], *rows]))
    columns = {"judged to be in the voice": (report.in_voice, "%"), "CIDEr-D against your examples": (report.cider, "")}
    if columns := {title: column for title, column in columns.items() if column[0]}:
        rows = [
            [label, *(f"{values[key]:.0f}{unit}" if key in values else "" for values, unit in columns.values())]
            for key, label in WRITERS.items()
        ]
        blocks.append(aligned([["", *columns], *(row for row in rows if any(row[1:]))]))
    return blocks
