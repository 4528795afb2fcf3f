"""Who may ask, and how much. All of it is decided before a request's body is read."""

import asyncio
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threem.hosts import is_loopback
from threem.serving.limits import Limits

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
RETRY_SECONDS = 5


class Guard:
    def __init__(self, app: ASGIApp, *, local: bool, token: str | None, limits: Limits) -> None:
        self._app = app
        self._local = local
        self._token = token
        self._limits = limits
        self._under_way = 0  # only the event loop's thread touches it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        posts = scope["method"] == "POST"
        if refusal := self._refusal(Headers(scope=scope), scope["path"], posts):
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send_with_headers)
        self._under_way += posts
        try:
            return await self._app(scope, self._limited(receive), send_with_headers)
        finally:
            self._under_way -= posts

    def _refusal(self, headers: Headers, path: str, posts: bool) -> HTTPException | None:
        if self._local:  # a page from elsewhere can reach loopback, under its own name or across origins
            host = headers.get("host", "")
            if not is_loopback(_host_name(host)):
                return HTTPException(403, "The Host header does not name this machine. Use 127.0.0.1 or localhost.")
            if headers.get("origin", f"http://{host}") != f"http://{host}":
                return HTTPException(403, "The Origin header names another site, and only this server's page may ask.")
        if self._token and path.startswith("/v1"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self._token.encode()):
                message = "This server needs its token, as the header Authorization: Bearer TOKEN."
                return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length[:20]) > self._limits.upload_bytes:
            return self._too_large()
        if posts and self._under_way >= self._limits.queue:
            message = f"The server is busy with {self._limits.queue} requests. Try again shortly."
            return HTTPException(503, message, {"Retry-After": str(RETRY_SECONDS)})
        return None

    def _limited(self, receive: Receive) -> Receive:
        """A body need not say its length, or keep to it."""
        size = 0
        reading = True
        deadline = asyncio.get_running_loop().time() + self._limits.upload_seconds

        async def limited() -> Message:
            nonlocal size, reading
            try:
                async with asyncio.timeout_at(deadline if reading else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The upload took over {self._limits.upload_seconds:g} seconds.") from None
            size = size + len(message.get("body", b""))
            reading = message.get("more_body", False)
            if size > self._limits.upload_bytes:
                raise self._too_large()
            return message

        return limited

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"The upload is over the limit of {self._limits.upload_bytes / 1e6:g} MB.")


def _host_name(header: str) -> str | None:
    try:
        return urlsplit(f"//{header}").hostname
    except ValueError:
        return None
