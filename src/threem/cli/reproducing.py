"""`reproduce`."""

from argparse import Namespace
from collections.abc import Sequence

import threem
from threem.cli.parser import picked
from threem.text.display import printable


def reproduce(args: Namespace) -> Sequence[str]:
    options = picked(args, "runs", "preset", "metrics", "images", "encoding", "features", "dense_captions")
    options |= picked(args, "seeds", "device", "precision", "overwrite")
    result = threem.reproduce(args.data, args.output, settings=dict(args.set), columns=dict(args.column), **options)
    print(printable(str(result.path / "tables.md")))
    return result.skipped
