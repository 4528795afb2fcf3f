"""The routes."""

import asyncio
import hashlib
import json
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, File, Form, HTTPException, Query, Security, UploadFile
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from threem.album import Album
from threem.errors import ConfigError, DownloadError, ModelError, ServerError, SetupError, ThreemError, suggest
from threem.photos.loading import check_photo
from threem.request import NOTE_CHARS, Frame, Request, checked_note
from threem.serving.batcher import Answer, Batcher, Job
from threem.serving.downloads import download_routes
from threem.serving.errors import OF_UPLOADS, problems
from threem.serving.guard import Guard
from threem.serving.limits import Limits
from threem.serving.teaching import Teaching, is_teachable, teaching_routes
from threem.version import __version__
from threem.writers.base import PhotoRequest
from threem.writers.local.attention import Attention
from threem.writers.sources import ModelSource

PAGE = Path(__file__).parent / "page"
FIELDS = (
    "image",
    "style",
    "voice",
    "note",
    "max_chars",
    "model",
    "strength",
    "sample",
    "seed",
    "n",
    "explain",
    "avoid",
)
MAX_CANDIDATES = 8


class Written(BaseModel):
    style: str
    caption: str
    logprob: float | None
    finished: bool
    scene: str | None  # whose line was chosen
    attention: Attention | None = None


class Captions(BaseModel):
    captions: list[Written]


class Styles(BaseModel):
    model: str
    version: str  # it changes when the model is trained again
    styles: list[str]
    default_styles: list[str]
    strengths: dict[str, float]  # the default of each style that can be pushed away from the neutral one
    has_attention: bool
    takes_voices: bool  # described in words
    takes_notes: bool
    teachable: bool


class Models(BaseModel):
    models: list[str]  # the first is the default


class Health(BaseModel):
    status: str = "ok"


def create_app(batcher: Batcher, *, local: bool, token: str | None, limits: Limits) -> FastAPI:
    teaching = Teaching(batcher)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with batcher.running():
            yield
        teaching.cancel()

    # The interactive docs would load scripts from the network.
    app = FastAPI(title="threem", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, local=local, token=token, limits=limits)
    api = _api(batcher, limits)
    api.include_router(download_routes(limits))
    api.include_router(teaching_routes(teaching))
    app.include_router(api, dependencies=[Security(HTTPBearer(auto_error=False))] if token else [])
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers block
    mimetypes.add_type("text/css", ".css")
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.get("/healthz", operation_id="health")
    async def health() -> Health:
        return Health()

    @app.exception_handler(ThreemError)
    async def refused(_: HttpRequest, error: ThreemError) -> JSONResponse:
        of_model = isinstance(error, ModelError | SetupError | DownloadError | ServerError)
        return JSONResponse({"detail": str(error)}, 424 if of_model else 422)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: HttpRequest, error: RequestValidationError) -> JSONResponse:
        causes = {str(one["loc"][:2][-1]): one["msg"] for one in error.errors()}
        if "image" in causes:
            causes["image"] = "The form needs the photo as a file, as with curl -F image=@photo.jpg"
        return JSONResponse({"detail": " ".join(f"{field}: {cause}." for field, cause in causes.items())}, 422)

    return app


def _api(batcher: Batcher, limits: Limits) -> APIRouter:
    anywhere = problems(_401="The token is lacking or wrong", _403="A foreign Host or Origin")
    router = APIRouter(prefix="/v1", responses=anywhere)
    unknown = problems(_404="No such model", _422="Bad input")
    of_captions = OF_UPLOADS | problems(_424="The model could not be loaded or downloaded, or its server failed")

    def find(name: str | None) -> tuple[str, ModelSource]:
        """Only the models that the server was started with. A request never names a path."""
        if name and name not in batcher.sources:
            raise HTTPException(404, f"There is no model {name[:100]!r} here. {suggest(name[:100], batcher.sources)}")
        return name or batcher.default, batcher.sources[name or batcher.default]

    @router.get("/models", operation_id="models")
    async def models() -> Models:
        return Models(models=list(batcher.sources))

    @router.get("/styles", operation_id="styles", responses=unknown)
    async def styles(model: Annotated[str | None, Query()] = None) -> Styles:
        name, source = find(model)
        return Styles(
            model=name,
            version=_version(source),
            styles=source.capabilities.styles,
            default_styles=source.capabilities.default_styles,
            strengths=dict(source.capabilities.strengths),
            has_attention="attention" in source.capabilities.abilities,
            takes_voices="voices" in source.capabilities.abilities,
            takes_notes="notes" in source.capabilities.abilities,
            teachable=is_teachable(source),
        )

    @router.post(
        "/captions", operation_id="captions", responses=unknown | of_captions, response_model_exclude_unset=True
    )
    async def captions(
        request: HttpRequest,
        image: Annotated[
            UploadFile, File(description=f"At most {limits.upload_bytes:,} bytes and {limits.pixels:,} pixels")
        ],
        style: Annotated[list[str], Form(default_factory=list, max_length=limits.styles)],
        voice: Annotated[
            list[str], Form(default_factory=list, max_length=limits.styles, description="A voice described in words")
        ],
        note: Annotated[str, Form(description=f"Facts to work in, of at most {NOTE_CHARS} characters")] = "",
        max_chars: Annotated[int | None, Form(ge=1, description="The longest caption")] = None,
        model: Annotated[str | None, Form()] = None,
        strength: Annotated[float | None, Form(ge=0, le=20, allow_inf_nan=False)] = None,
        sample: Annotated[bool | None, Form(description="Draw a caption at random")] = None,
        seed: Annotated[int | None, Form(ge=0, lt=2**32)] = None,
        n: Annotated[int, Form(ge=1, le=MAX_CANDIDATES, description="Up to so many captions in each style")] = 1,
        explain: Annotated[bool, Form(description="Add a 3M model's attention")] = False,
        avoid: Annotated[str, Form(description="The album's captions so far, one a line, the oldest first")] = "",
    ) -> Captions:
        form = await request.form()
        if strange := [key[:100] for key in form if key not in FIELDS]:
            raise ConfigError(f"Unknown field {strange[0]!r}. {suggest(strange[0], FIELDS)}")
        if repeated := [key for key in form if key not in ("style", "voice") and len(form.getlist(key)) > 1]:
            raise ConfigError(f"A request takes one {repeated[0]}. Send another request for the next.")
        name, source = find(model)
        if explain:
            source.capabilities.require("attention")
        names = source.capabilities.find_voices([one[:200] for one in style], voice)
        if len(names) > limits.styles:
            raise ConfigError(f"A request takes at most {limits.styles} styles and voices.")
        if note := checked_note(note):
            source.capabilities.require("notes")
        photo = await image.read()
        await run_in_threadpool(check_photo, photo, limits.pixels)
        album = await run_in_threadpool(Album, avoid.splitlines())
        frame = Frame(max_chars=max_chars)
        requests: list[PhotoRequest] = [Request(photo, one, note, frame, album=album) for one in names]
        decoding = (("n", n), ("strength", strength), ("sample", sample), ("seed", seed))
        job = Job(name, requests, decoding, explain)
        answer = await _unless_gone(request, asyncio.wrap_future(batcher.submit(job)))
        written = [one.as_record() | ({"attention": attention} if attention else {}) for one, attention in answer]
        return Captions(captions=[Written.model_validate(fields) for fields in written])

    return router


def _version(source: ModelSource) -> str:
    return hashlib.sha256(json.dumps(source.identity, separators=(",", ":"), ensure_ascii=False).encode()).hexdigest()[
        :16
    ]


async def _unless_gone(request: HttpRequest, answer: asyncio.Future[Answer]) -> Answer:
    """A client that hangs up gives its place in the queue back."""
    gone: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    await asyncio.wait([answer, gone], return_when=asyncio.FIRST_COMPLETED)
    gone.cancel()
    if answer.cancel():
        raise HTTPException(408, "The client hung up.")
    return answer.result()
