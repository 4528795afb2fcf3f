"""The command line: the only code that prints or exits. Commands load when run, so that `--help` is quick."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from threem.cli.parser import parse
from threem.errors import InputError, ServerError, ThreemError

DONE = 0
FAILED = 1
BAD_INPUT = 2
SOME_SKIPPED = 3
RESUMING = ("train", "teach", "extract", "reproduce", "tag")


def main(arguments: Sequence[str] | None = None) -> int:
    args = parse(arguments)
    from threem.cli.console import console, say

    gc.set_threshold(50_000, 100)  # reading a large data set makes millions of objects, and no garbage
    module, _, function = args.handler.partition(":")
    try:
        with console(args.quiet):
            skipped = getattr(import_module(f"threem.cli.{module}"), function)(args)
            sys.stdout.flush()
    except BrokenPipeError:  # as in `threem data DATA --format jsonl | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if function in ("tag", "alt"):  # their work is not their output, and it has stopped part-way
            say("error: The output was closed before the work was done. Run the same command to go on.")
            return FAILED
        return DONE
    except (ThreemError, OSError) as error:
        say(f"error: {error}" + (_how_to_resume(args) if isinstance(error, ServerError) else ""))
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        say("Interrupted." + _how_to_resume(args))
        return FAILED
    return SOME_SKIPPED if skipped else DONE


def _how_to_resume(args: Namespace) -> str:
    command = args.handler.partition(":")[2]
    to_files = command == "caption" and (args.output not in (None, "-") or args.format == "sidecar")
    return " What was finished is kept; run the same command to go on." if command in RESUMING or to_files else ""
