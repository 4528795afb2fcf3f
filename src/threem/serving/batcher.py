"""One thread runs the models. Whatever has arrived while it worked becomes its next batch."""

import queue
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from threem.bundle.manifest import Manifest, read_manifest
from threem.bundle.saved import Model
from threem.engine import Caption, Engine
from threem.errors import PhotoError
from threem.request import Frame, Request
from threem.runtime import Runtime
from threem.serving.attention import Attention, attention_of
from threem.vision.cache import Recent
from threem.vision.features import PhotoFeatures

BATCH = 8  # more would keep the first request of a batch waiting for little gain

Answer = list[tuple[Caption, Attention | None]]


@dataclass(frozen=True)
class Ask:
    model: str
    photo: bytes
    styles: list[str]
    decoding: tuple[tuple[str, float | bool | None], ...]
    explain: bool
    note: str = ""
    frame: Frame = field(default_factory=Frame)
    answer: Future[Answer] = field(default_factory=Future)


class Batcher:
    """The first of `folders` is loaded at once, and the others when they are first asked for."""

    def __init__(self, folders: Mapping[str, Path], runtime: Runtime) -> None:
        self.manifests: dict[str, Manifest] = {name: read_manifest(folder) for name, folder in folders.items()}
        self.default = next(iter(folders))
        self._folders, self._runtime, self._recent = folders, runtime, Recent()
        self._engines: dict[str, Engine] = {}
        self._waiting: queue.SimpleQueue[Ask | None] = queue.SimpleQueue()
        self._engine(self.default).extractor.load()

    def submit(self, ask: Ask) -> Future[Answer]:
        self._waiting.put(ask)
        return ask.answer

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
                while len(taken) < BATCH:
                    taken.append(self._waiting.get_nowait())
            alike = defaultdict(list)
            for ask in taken:
                if ask and ask.answer.set_running_or_notify_cancel():
                    alike[ask.model, ask.decoding].append(ask)
            for asks in alike.values():
                try:
                    self._answer(asks)
                except Exception as error:  # it belongs to these requests, and the thread must live on
                    for ask in asks:
                        if not ask.answer.done():
                            ask.answer.set_exception(error)
            if None in taken:
                return

    def _answer(self, asks: list[Ask]) -> None:
        engine, read = self._engine(asks[0].model), list[tuple[Ask, PhotoFeatures]]()
        options = engine.decoding(n=1, **dict(asks[0].decoding))
        for ask, result in zip(asks, engine.extractor.extract([ask.photo for ask in asks]), strict=True):
            if isinstance(result, PhotoError):
                ask.answer.set_exception(result)
            else:
                read.append((ask, result))
        requests = [Request(at, voice, ask.note, ask.frame) for at, (ask, _) in enumerate(read) for voice in ask.styles]
        found = iter(engine.write([photo for _, photo in read], requests, options) if read else ())
        for ask, photo in read:
            captions = [next(found)[0] for _ in ask.styles]
            ask.answer.set_result(
                [(one, attention_of(engine, photo, one) if ask.explain else None) for one in captions]
            )

    def _engine(self, name: str) -> Engine:
        if name not in self._engines:
            model = Model.load(self._folders[name])
            model.network.place(self._runtime)
            self._engines[name] = Engine(model, self._runtime, self._recent.shelf)
        return self._engines[name]
