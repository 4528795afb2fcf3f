"""Progress of long work, as log records. The command line draws them; other callers may listen or not."""

import logging
from dataclasses import dataclass

log = logging.getLogger("threem.progress")


@dataclass(frozen=True)
class Progress:
    task: str
    done: int
    total: int
    unit: str


def report(task: str, done: int, total: int, unit: str = "photo") -> None:
    """Log at debug level, with a `Progress` as the record's `progress` attribute."""
    log.debug("%s: %d/%d", task, done, total, extra={"progress": Progress(task, done, total, unit)})
