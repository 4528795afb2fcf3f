"""How the routes describe their errors."""

from typing import Any

from pydantic import BaseModel


class Problem(BaseModel):
    detail: str


def problems(**meanings: str) -> dict[int | str, dict[str, Any]]:
    return {int(code.lstrip("_")): {"model": Problem, "description": text} for code, text in meanings.items()}


OF_UPLOADS = problems(
    _400="The body cannot be read",
    _408="The upload stalled",
    _413="The upload is too large",
    _422="Bad input",
    _503="The queue is full; see Retry-After",
)
