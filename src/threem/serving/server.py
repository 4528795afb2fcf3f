"""`threem serve`."""

import logging
import socket

from threem.errors import ConfigError, ModelError
from threem.extras import require_extra
from threem.hosts import is_loopback
from threem.serving.batcher import Batcher
from threem.serving.limits import Limits
from threem.store.manifest import BASE, BUNDLED, bundled_models
from threem.store.voices import saved_voices
from threem.writers.sources import ModelSource, find_source

log = logging.getLogger(__name__)


def serve(source: ModelSource, host: str, port: int, token: str | None, device: str, precision: str) -> None:
    require_extra("serve", "serve", "fastapi", "python_multipart", "uvicorn")
    import uvicorn

    from threem.serving.app import create_app

    if not (is_loopback(host) or token):
        raise ConfigError(f"Other machines can reach {host or 'every address'}, so it needs --token or THREEM_TOKEN.")
    if token and not (token.isascii() and token.isprintable() and token == token.strip()):
        raise ConfigError("The token travels in a header, so it must be printable ASCII with no space at its ends.")
    sources = models_to_serve(source)
    with _listen(host, port) as listener:  # before the models load, so that a taken port is said at once
        batcher = Batcher(sources, device, precision)
        app = create_app(batcher, local=is_loopback(host), token=token, limits=Limits())
        address = f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%d/ (Ctrl+C stops it).", batcher.default, address, listener.getsockname()[1])
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False)).run([listener])


def models_to_serve(first: ModelSource) -> dict[str, ModelSource]:
    """The asked model under its own name, then the voices taught in the page, and then the bundled models."""
    name = first.name
    if name in bundled_models() and first.folder != BUNDLED / name:
        name += " (yours)"
    sources = {name: first}
    for other, folder in (saved_voices() | {bundled: BUNDLED / bundled for bundled in bundled_models()}).items():
        try:
            if other not in (name, BASE):
                sources[other] = find_source(folder)
        except ModelError as error:
            log.warning("%s is not offered. %s", other, error)
    return sources


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. --port names another.") from error
