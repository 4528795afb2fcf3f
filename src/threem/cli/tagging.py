"""`tag` and `alt`."""

import logging
import sys
from argparse import Namespace
from collections.abc import Sequence

import threem
from threem.cli.console import emit
from threem.cli.parser import picked
from threem.text.display import aligned, printable
from threem.workflows.tag import Tagged

log = logging.getLogger(__name__)

SHARED = ("model", "endpoint", "note", "notes", "note_from", "language", "encoding", "device", "precision")


def tag(args: Namespace) -> Sequence[str]:
    options = picked(args, *SHARED, "style", "voice", "embed", "naming", "dry_run", "overwrite", "undo", "redo")
    result = threem.tag(args.paths, on_tagged=_show, **options)
    done = "Untagged" if args.undo else "Tagged"
    if args.dry_run:
        log.info("Nothing was written. Without --dry-run, %d photos would be %s.", len(result.tagged), done.lower())
    else:
        log.info("%s %d photos.", done, len(result.tagged))
    if result.skipped:
        log.warning("Skipped %d photos.", len(result.skipped))
    return result.skipped


def _show(photo: Tagged) -> None:
    rows = [[f"  {name}", text] for name, text in photo.added.items()]
    rows += [["  scene", photo.scene]] if photo.scene else []
    emit(f"{printable(', '.join(photo.files))}\n{aligned(rows)}\n")


def alt(args: Namespace) -> Sequence[str]:
    result = threem.alt(args.paths, on_diff=_show_diff, **picked(args, *SHARED, "root", "write", "max_chars"))
    if args.write:
        log.info("Filled in %d images.", result.filled)
    elif result.filled:
        log.info("%d images would be filled in. --write does it.", result.filled)
    if result.skipped:
        log.warning("%d images or pages are left for you.", len(result.skipped))
    elif not result.filled:
        log.info("No image lacks alt text.")
    return result.skipped


def _show_diff(diff: str) -> None:
    shown = "".join(f"{printable(line)}\n" for line in diff.expandtabs().splitlines())
    emit(shown if sys.stdout.isatty() else diff)
