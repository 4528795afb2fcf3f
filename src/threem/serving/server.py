"""`threem serve`."""

import logging
import socket
from pathlib import Path

from threem.bundle.manifest import BASE, BUNDLED, bundled_models, find_model, model_name
from threem.errors import ConfigError, SetupError
from threem.files import StrPath
from threem.runtime import Runtime
from threem.serving.batcher import Batcher
from threem.serving.limits import Limits

log = logging.getLogger(__name__)


def serve(model: StrPath | None, host: str, port: int, token: str | None, device: str, precision: str) -> None:
    try:
        import python_multipart  # noqa: F401  (FastAPI would miss it only later)
        import uvicorn

        from threem.serving.app import create_app
        from threem.serving.guard import is_loopback
    except ImportError:
        raise SetupError('serve needs the extra "serve": run pip install ".[serve]" in threem\'s folder.') from None
    if not (is_loopback(host) or token):
        raise ConfigError(f"Other machines can reach {host or 'every address'}, so it needs --token or THREEM_TOKEN.")
    if token and not (token.isascii() and token.isprintable() and token == token.strip()):
        raise ConfigError("The token travels in a header, so it must be printable ASCII with no space at its ends.")
    folders = models_to_serve(find_model(model))
    with _listen(host, port) as listener:  # before the models load, so that a taken port is said at once
        batcher = Batcher(folders, Runtime.choose(device, precision))
        app = create_app(batcher, local=is_loopback(host), token=token, limits=Limits())
        address = f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%d/ (Ctrl+C stops it).", batcher.default, address, listener.getsockname()[1])
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False)).run([listener])


def models_to_serve(first: Path) -> dict[str, Path]:
    """The asked model under its folder's name, and then the bundled ones."""
    name = model_name(first)
    name += " (yours)" * (first.parent != BUNDLED and name in bundled_models())
    return {name: first} | {other: BUNDLED / other for other in bundled_models() if other not in (name, BASE)}


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. --port names another.") from error
