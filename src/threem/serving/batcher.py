"""One thread runs the models. Whatever has arrived while it worked becomes its next batch."""

import queue
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from threem.errors import PhotoError
from threem.features.cache import MemoryCache
from threem.writers.base import Caption, PhotoRequest, Writer
from threem.writers.local.attention import Attention, attention_of
from threem.writers.sources import ModelSource

MAX_BATCH = 8  # more would keep the first request of a batch waiting for little gain
MAX_LOADED = 2  # models, each of which can take gigabytes

Answer = list[tuple[Caption, Attention | None]]


@dataclass(frozen=True)
class Job:
    """The requests about one uploaded photo."""

    model: str
    requests: list[PhotoRequest]
    decoding: tuple[tuple[str, float | bool | None], ...]
    explain: bool
    answer: Future[Answer] = field(default_factory=Future)


class Batcher:
    """The first of `sources` is loaded at once, and the others when they are first asked for."""

    def __init__(self, sources: Mapping[str, ModelSource], device: str, precision: str) -> None:
        self.sources = dict(sources)
        self.default = next(iter(sources))
        self.hardware = (device, precision)
        self._memory = MemoryCache()
        self._writers: dict[str, Writer] = {}
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._writer(self.default).warm_up()

    def submit(self, job: Job) -> Future[Answer]:
        self._waiting.put(job)
        return job.answer

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._waiting.put(None)
            thread.join()

    def _work(self) -> None:
        while True:
            taken = [self._waiting.get()]
            with suppress(queue.Empty):
                while len(taken) < MAX_BATCH:
                    taken.append(self._waiting.get_nowait())
            alike = defaultdict(list)
            for job in taken:
                if job and job.answer.set_running_or_notify_cancel():
                    alike[job.model, job.decoding].append(job)
            for jobs in alike.values():
                try:
                    self._answer(jobs)
                except Exception as error:  # it belongs to these requests, and the thread must live on
                    for job in jobs:
                        if not job.answer.done():
                            job.answer.set_exception(error)
            if None in taken:
                return

    def _answer(self, jobs: list[Job]) -> None:
        writer = self._writer(jobs[0].model)
        options = writer.decoding(**dict(jobs[0].decoding))
        for job, result in zip(jobs, writer.write_each([job.requests for job in jobs], options), strict=True):
            if isinstance(result, PhotoError):
                job.answer.set_exception(result)
                continue
            photo = job.requests[0].photo
            job.answer.set_result([(one, attention_of(writer, photo, one) if job.explain else None) for one in result])

    def _writer(self, name: str) -> Writer:
        """The one that was used longest ago makes room."""
        writer = self._writers.pop(name, None)
        if writer is None:
            while len(self._writers) >= MAX_LOADED:
                del self._writers[next(iter(self._writers))]
            writer = self.sources[name].load(*self.hardware, self._memory.cache)
        self._writers[name] = writer
        return writer
