"""The routes that make files for the page: a photo's preview, and a zip of sidecars."""

import io
import re
import zipfile
from pathlib import PurePosixPath
from typing import Annotated, Literal

from fastapi import APIRouter, Response, UploadFile
from pydantic import BaseModel, Field

from threem.extras import require_extra
from threem.outputs.sidecars import file_name_part
from threem.photos.loading import check_photo, load_photo
from threem.serving.errors import OF_UPLOADS, problems
from threem.serving.limits import Limits
from threem.text.styles import FACTUAL

PREVIEW_SIDE = 640
MAX_PHOTOS = 10_000
_UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class CaptionedPhoto(BaseModel):
    name: Annotated[str, Field(max_length=1000)]  # its path below the folder that was dropped
    captions: Annotated[dict[str, Annotated[str, Field(max_length=10_000)]], Field(max_length=16)]  # by style


class SidecarOrder(BaseModel):
    format: Literal["text", "xmp"]
    photos: Annotated[list[CaptionedPhoto], Field(max_length=MAX_PHOTOS)]


def download_routes(limits: Limits) -> APIRouter:
    router = APIRouter()

    @router.post("/previews", operation_id="preview", responses={200: {"content": {"image/jpeg": {}}}} | OF_UPLOADS)
    def preview(image: UploadFile) -> Response:
        """An upright JPEG, for a photo that a browser cannot show."""
        photo = image.file.read()
        check_photo(photo, limits.pixels)
        small = load_photo(photo)
        small.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
        small.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        return Response(jpeg.getvalue(), media_type="image/jpeg")

    answers = OF_UPLOADS | problems(_424="XMP needs the extra library")
    answers[200] = {"content": {"application/zip": {}}}

    @router.post("/sidecars", operation_id="sidecars", responses=answers)
    def sidecars(order: SidecarOrder) -> Response:
        """A zip to unpack beside the photos."""
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in _files(order).items():
                archive.writestr(name, text)
        return Response(content.getvalue(), media_type="application/zip")

    return router


def _files(order: SidecarOrder) -> dict[str, str]:
    """Text sidecars are named as `threem caption` names them. A photo whose name is taken gets a folder of its own."""
    paths = [_safe_path(photo.name) for photo in order.photos]
    names_by_stem: dict[str, set[str]] = {}
    for path in paths:
        names_by_stem.setdefault(str(path.with_suffix("")).casefold(), set()).add(path.name.casefold())
    several_styles = len({style for photo in order.photos for style in photo.captions}) > 1
    files: dict[str, str] = {}
    taken = set()
    for number, (path, photo) in enumerate(zip(paths, order.photos, strict=True), 1):
        captions = {style: " ".join(_UNWRITABLE.sub(" ", text).split()) for style, text in photo.captions.items()}
        captions = {style: text for style, text in captions.items() if text}
        if order.format == "xmp":
            own = [(f"{path}.xmp", _packet(captions))] if captions else []
        else:
            stem = path if len(names_by_stem[str(path.with_suffix("")).casefold()]) > 1 else path.with_suffix("")
            parts = [f".{file_name_part(_UNWRITABLE.sub('_', style))}" * several_styles for style in captions]
            own = [(f"{stem}{part}.txt", f"{text}\n") for part, text in zip(parts, captions.values(), strict=True)]
        for name, text in own:
            while name.casefold() in taken:
                name = f"photo {number}/{name}"
            taken.add(name.casefold())
            files[name] = text
    return files


def _safe_path(name: str) -> PurePosixPath:
    """Whatever the name, it unpacks inside the folder."""
    parts = (re.sub(r'[:*?"<>|]', "_", part).strip(" .") for part in re.split(r"[/\\]", _UNWRITABLE.sub("_", name)))
    return PurePosixPath(*(list(filter(None, parts)) or ["photo"]))


def _packet(captions: dict[str, str]) -> str:
    """The description is the first style that is no other field's, or else the factual one."""
    require_extra("library", "XMP", "lxml")
    from threem.metadata.tags import MARK, RECORD, write_values
    from threem.metadata.xmp import Packet

    described = [text for style, text in captions.items() if style not in ("title", "keywords", FACTUAL)]
    texts = {
        "title": captions.get("title"),
        "description": described[0] if described else captions.get(FACTUAL),
        "alt": captions.get(FACTUAL),
        "keywords": captions.get("keywords"),
    }
    packet = Packet()
    write_values(packet, {name: text for name, text in texts.items() if text})
    packet.remove(RECORD)  # the user may have chosen or typed these, so `tag --undo` and `--redo` must leave them
    packet.remove(MARK)
    return bytes(packet).decode()
