"""Teaching from the page: one job at a time, in a process of its own, so that captioning goes on."""

import json
import logging
import multiprocessing
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from threem.errors import ConfigError, ThreemError, suggest
from threem.request import EXAMPLE_CHARS, checked_example
from threem.serving.batcher import Batcher
from threem.serving.errors import OF_UPLOADS, problems
from threem.store.voices import checked_voice_name, saved_voices, voices_folder
from threem.training.teaching.examples import MIN_EXAMPLES
from threem.training.teaching.teach import TEACHERS, teach
from threem.writers.sources import ModelSource, find_source

MAX_LINES = 300


class Lesson(BaseModel):
    name: Annotated[str, Field(description="Of the new voice, which is also its style")]
    lines: Annotated[list[Annotated[str, Field(max_length=EXAMPLE_CHARS)]], Field(max_length=MAX_LINES)]
    model: str | None = None  # to start from


class Status(BaseModel):
    state: Literal["idle", "running", "done", "failed", "cancelled"] = "idle"
    name: str = ""
    message: str = ""  # the step that is under way, or why it failed
    done: int = 0  # of that step
    total: int = 0


def is_teachable(source: ModelSource) -> bool:
    return source.manifest is not None and source.manifest.config.arch in TEACHERS


class Teaching:
    def __init__(self, batcher: Batcher) -> None:
        self.status = Status()
        self._batcher = batcher
        self._lock = threading.Lock()
        self._running: tuple[BaseProcess, threading.Thread] | None = None

    def start(self, lesson: Lesson) -> None:
        name = checked_voice_name(lesson.name)
        model = lesson.model or self._batcher.default
        source = self._batcher.sources.get(model)
        if source is None:
            raise HTTPException(
                404, f"There is no model {model[:100]!r} here. {suggest(model[:100], self._batcher.sources)}"
            )
        if not is_teachable(source):
            raise ConfigError(f"{model} cannot be taught a voice. everyday can.")
        lines = [line for line in dict.fromkeys(map(checked_example, lesson.lines)) if line]
        if len(lines) < MIN_EXAMPLES:
            raise ConfigError(f"A voice needs at least {MIN_EXAMPLES} different lines, and these are {len(lines)}.")
        with self._lock:
            if self.status.state == "running":
                raise HTTPException(409, f"{self.status.name} is being taught. Wait for it, or cancel it.")
            if name.casefold() in map(str.casefold, [*self._batcher.sources, *saved_voices()]):
                raise HTTPException(409, f"There is a model called {name} already. Choose another name.")
            voices_folder().mkdir(parents=True, exist_ok=True)
            scratch = Path(tempfile.mkdtemp(prefix=".teaching-", dir=voices_folder()))
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe(duplex=False)
            arguments = (theirs, scratch, name, lines, source.folder, *self._batcher.hardware)
            process = context.Process(target=_teach, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self.status = Status(state="running", name=name, message="Starting")
            self._running = (process, threading.Thread(target=self._watch, args=(ours, process, scratch), daemon=True))
            self._running[1].start()

    def cancel(self) -> None:
        with self._lock:
            if self._running and self.status.state == "running":
                process, watcher = self._running
                process.terminate()
                watcher.join()
                if self.status.name not in self._batcher.sources:  # or it ended just in time
                    self.status = Status(state="cancelled", name=self.status.name)

    def _watch(self, updates: Connection, process: BaseProcess, scratch: Path) -> None:
        name = self.status.name
        last = Status(state="failed", name=name, message="Teaching stopped without a word. Memory may have run out.")
        with updates, suppress(EOFError, OSError):
            while True:
                update = Status.model_validate_json(updates.recv_bytes())
                if update.state == "running":
                    self.status = update
                else:
                    last = update
        process.join()
        try:
            if last.state == "done":
                shutil.rmtree(scratch / "model" / "checkpoint")
                folder = (scratch / "model").rename(voices_folder() / name)
                self._batcher.sources = self._batcher.sources | {name: find_source(folder)}
        except OSError as error:
            last = Status(state="failed", name=name, message=str(error))
        shutil.rmtree(scratch, ignore_errors=True)
        self.status = last


def teaching_routes(teaching: Teaching) -> APIRouter:
    router = APIRouter(prefix="/teaching")
    refusals = OF_UPLOADS | problems(_404="No such model", _409="A job is running, or the name is taken")

    @router.get("/status", operation_id="teaching")
    async def status() -> Status:
        return teaching.status

    @router.post("", operation_id="teach", status_code=202, responses=refusals)
    def start(lesson: Lesson) -> Status:
        teaching.start(lesson)
        return teaching.status

    @router.post("/cancel", operation_id="cancel_teaching", responses=OF_UPLOADS)
    def cancel() -> Status:
        teaching.cancel()
        return teaching.status

    return router


def _teach(
    updates: Connection, scratch: Path, name: str, lines: list[str], model: Path, device: str, precision: str
) -> None:
    """The job's own process. If the server has gone, its next update fails, and that ends it."""

    def send(status: Status) -> None:
        updates.send_bytes(status.model_dump_json().encode())

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if now := getattr(record, "progress", None):
                send(Status(state="running", name=name, message=now.task, done=now.done, total=now.total))

    with suppress(AttributeError):  # Windows has no `nice`
        os.nice(5)
    logging.getLogger("threem").addHandler(Forward())
    logging.getLogger("threem").setLevel(logging.DEBUG)
    data = scratch / "lines.jsonl"
    try:
        data.write_text("".join(json.dumps({"caption": line}) + "\n" for line in lines))
        teach(data, scratch / "model", style=name, model=model, text_only=True, device=device, precision=precision)
        send(Status(state="done", name=name))
    except (BrokenPipeError, KeyboardInterrupt):
        shutil.rmtree(scratch, ignore_errors=True)
    except (ThreemError, OSError) as error:
        send(Status(state="failed", name=name, message=str(error)))
