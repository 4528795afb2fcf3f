"""`score`, `evaluate` and `setup`."""

import json
import logging
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

import threem
from threem.cli.parser import DECODING, picked
from threem.text.display import aligned, printable

if TYPE_CHECKING:
    from threem.evaluation.records import Scores

log = logging.getLogger(__name__)

SHARED = ("metrics", "split", "styles", "report", "images", "encoding", "overwrite")


def score(args: Namespace) -> None:
    _show(threem.score(args.results, args.data, columns=dict(args.column), **picked(args, *SHARED, "against")), args)


def evaluate(args: Namespace) -> Sequence[str]:
    options = picked(
        args, *SHARED, *DECODING, "output", "endpoint", "features", "dense_captions", "device", "precision"
    )
    scores = threem.evaluate(args.data, args.model, columns=dict(args.column), **options)
    _show(scores, args)
    return scores.skipped


def setup(args: Namespace) -> None:
    from threem.metrics.install import set_up

    for metric in args.metrics:
        log.info("%s is ready." if set_up(metric) else "%s is set up already.", metric.upper())


def _show(scores: "Scores", args: Namespace) -> None:
    from threem.evaluation.tables import tables_of

    if args.format == "json":
        print(json.dumps(scores.as_dict(), indent=1, allow_nan=False))
    else:
        for table in tables_of(scores):
            print(table.title, aligned([table.header, *table.rows]), sep="\n", end="\n\n")
        print(printable(scores.signature), flush=True)
    for note in scores.notes:
        log.warning("%s", note)
