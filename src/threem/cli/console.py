"""Messages and progress on stderr, and results on stdout."""

import io
import logging
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO

from threem.progress import Progress
from threem.text.display import printable

LINE_EVERY = 30  # seconds between progress lines, where there is no terminal to draw a bar on


def as_argument(folder: Path) -> str:
    """For a command that we suggest. A bare name could be taken for a bundled model's."""
    return shlex.quote(os.path.join(".", folder) if len(folder.parts) == 1 else str(folder))


def say(message: str) -> None:
    with _clear_of_bars(sys.stderr):
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def emit(text: str) -> None:
    """To stdout at once, and clear of any progress bar."""
    with _clear_of_bars(sys.stdout):
        sys.stdout.write(text)
        sys.stdout.flush()


def _clear_of_bars(stream: TextIO) -> AbstractContextManager[object]:
    from tqdm import tqdm  # slow to import, for a command that has nothing to say

    return tqdm.external_write_mode(file=stream)


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self._task: str | None = None
        self._began = self._shown = 0.0
        self._first = 0

    def emit(self, record: logging.LogRecord) -> None:
        if progress := getattr(record, "progress", None):
            self._advance(progress)
        elif record.levelno >= logging.INFO:
            say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())

    def _advance(self, now: Progress) -> None:
        from tqdm import tqdm

        if now.task != self._task:
            self.end_task()
            self._task = now.task
            self._first = now.done
            self._began = self._shown = time.monotonic()
            if sys.stderr.isatty():
                self._bar = tqdm(desc=now.task, total=now.total, initial=now.done, unit=now.unit, leave=False, delay=1)
        if self._bar is not None:
            self._bar.update(now.done - self._bar.n)
        elif time.monotonic() - self._shown > LINE_EVERY and self._first < now.done < now.total:
            self._shown = time.monotonic()
            left = (self._shown - self._began) * (now.total - now.done) / (now.done - self._first)
            say(f"{now.task}: {now.done:,} of {now.total:,} {now.unit}s, {tqdm.format_interval(left)} left")
        if now.done >= now.total:
            self.end_task()

    def end_task(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = self._task = None


@contextmanager
def console(quiet: bool) -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")  # CSV has its own
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logger = logging.getLogger("threem")
    handler = _Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.DEBUG)
    try:
        yield
    finally:
        handler.end_task()
        logger.removeHandler(handler)
        logger.setLevel(level)
