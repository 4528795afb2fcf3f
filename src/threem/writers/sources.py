"""From what a user names with `-m` to the writer for it. Nothing heavy is imported until `load`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from threem.errors import ConfigError, DownloadError, ModelError, SetupError
from threem.extras import require_extra
from threem.features.cache import CacheFactory, FeatureCache
from threem.files import StrPath
from threem.lines.library import library_version
from threem.store.manifest import BUNDLED, MANIFEST, Manifest, find_model, is_repository, model_name, read_manifest
from threem.store.voices import saved_voices
from threem.writers.base import Writer
from threem.writers.capabilities import Capabilities
from threem.writers.chat.base import chat_capabilities

# No pattern here matches a pickle or a Python file.
TRANSFORMERS_FILES = ["config.json", "*processor_config.json", "tokenizer_config.json", "model*.safetensors"]
TOKENIZER_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]


@dataclass(frozen=True)
class ModelSource:
    """A model that is found, and not yet loaded."""

    name: str
    capabilities: Capabilities
    identity: Any  # JSON that changes whenever the captions could
    loader: Callable[[str, str, CacheFactory], Writer]
    folder: Path | None = None
    manifest: Manifest | None = None  # of a model that threem saved
    members: tuple[Manifest, ...] = ()  # of an ensemble

    def load(self, device: str = "auto", precision: str = "auto", cache: CacheFactory = FeatureCache) -> Writer:
        return self.loader(device, precision, cache)


def find_source(model: StrPath | None = None, endpoint: str | None = None) -> ModelSource:
    if endpoint is not None:
        return _on_server(model, endpoint)
    if isinstance(model, str) and "+" in model and not (Path(model).expanduser().exists() or model in saved_voices()):
        return _ensemble(model)
    if is_repository(model) and _is_transformers_copy(str(model)):
        return _transformers(str(model), _fetch_transformers(str(model)))
    try:
        folder = find_model(model)
    except ModelError as error:
        if not is_repository(model):
            raise
        try:
            return _transformers(str(model), _fetch_transformers(str(model)))
        except (SetupError, DownloadError):
            raise error from error.__cause__
    if not (folder / MANIFEST).exists() and (folder / "config.json").is_file():
        return _transformers(model_name(folder), folder)
    return _saved(folder)


def _saved(folder: Path) -> ModelSource:
    def load(device: str, precision: str, cache: CacheFactory) -> Writer:
        from threem.writers.local import load_local

        return load_local(folder, device, precision, cache)

    def load_with_library(device: str, precision: str, cache: CacheFactory) -> Writer:
        from threem.runtime import Runtime
        from threem.writers.everyday import EverydayWriter

        return EverydayWriter(folder, manifest, Runtime.choose(device, precision), cache)

    manifest = read_manifest(folder)
    name, capabilities, identity = model_name(folder), Capabilities.of(manifest), manifest.identity()
    if manifest.has_library:
        return ModelSource(name, capabilities, [identity, library_version()], load_with_library, folder, manifest)
    return ModelSource(name, capabilities, identity, load, folder, manifest)


def _ensemble(name: str) -> ModelSource:
    """`A+B`. Its folder is that of a model of the user's own, if it has one, since that may have seen their data."""
    if not all(parts := [part.strip() for part in name.split("+")]):
        raise ModelError(f"There is no model {name!r}. An ensemble joins two names or more, as in A+B.")
    folders = [find_model(part) for part in parts]
    manifests = [read_manifest(folder) for folder in folders]
    for part, manifest in zip(parts, manifests, strict=True):
        if manifest.architecture.takes_prompts:
            raise ConfigError(f"{part} chooses among its own candidates, and cannot join an ensemble.")
    styles = [style for style in manifests[0].style_names if all(style in each.style_names for each in manifests)]
    if not styles:
        raise ConfigError(f"The models of {name} have no style in common.")
    defaults = [style for style in manifests[0].styles_by_default if style in styles] or styles[:1]
    strengths = {style: 1.0 for style in styles if style in manifests[-1].strengths}
    capabilities = Capabilities(styles, defaults, frozenset({"beam"}), strengths)

    def load(device: str, precision: str, cache: CacheFactory) -> Writer:
        from threem.writers.local import load_local
        from threem.writers.local.ensemble import EnsembleWriter
        from threem.writers.local.styled import StyledWriter

        writers = [load_local(folder, device, precision, cache) for folder in folders]
        return EnsembleWriter([writer for writer in writers if isinstance(writer, StyledWriter)], capabilities)

    own = next((folder for folder in folders if folder.parent != BUNDLED), None)
    identity = [manifest.identity() for manifest in manifests]
    return ModelSource("+".join(map(model_name, folders)), capabilities, identity, load, own, None, tuple(manifests))


def _transformers(name: str, folder: Path) -> ModelSource:
    def load(device: str, precision: str, cache: CacheFactory) -> Writer:
        require_extra("transformers", name, "transformers")
        from threem.writers.chat.hf_model import TransformersWriter

        return TransformersWriter(name, folder, device, precision)

    files = {path.name: path.stat().st_mtime_ns for path in sorted(folder.glob("*.safetensors"))}
    return ModelSource(name, chat_capabilities("beam"), [name, files], load)


def _is_transformers_copy(name: str) -> bool:
    """Whether it is on this machine already, so that no network is needed to tell what it is."""
    from threem.pretrained.hub import local_copy

    repository, _, revision = name.partition("@")
    folder = local_copy(repository, TRANSFORMERS_FILES, revision or None)
    return folder is not None and not (folder / MANIFEST).exists()


def _fetch_transformers(name: str) -> Path:
    from threem.pretrained.hub import fetch

    repository, _, revision = name.partition("@")
    return fetch(repository, TRANSFORMERS_FILES, revision or None, exactly=True, also=TOKENIZER_FILES)


def _on_server(model: StrPath | None, endpoint: str) -> ModelSource:
    url = _checked_url(endpoint)
    if not model:
        raise ConfigError("--endpoint needs -m with the server's name for the model, such as -m qwen3-vl:8b.")
    name = str(model)

    def load(device: str, precision: str, cache: CacheFactory) -> Writer:
        if (device, precision) != ("auto", "auto"):
            raise ConfigError("The server chooses its own device and precision. Leave those out, or use -m everyday.")
        require_extra("endpoint", "--endpoint", "openai")
        from threem.writers.chat.endpoint import EndpointWriter

        return EndpointWriter(name, url)

    return ModelSource(name, chat_capabilities(), [name], load)  # a run goes on if the server moves to another port


def _checked_url(endpoint: str) -> str:
    """The URL is shown in messages, so it must hold no secret."""
    try:
        parts = urlsplit(endpoint.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError("--endpoint is a URL that ends in /v1, such as http://localhost:11434/v1.")
    if parts.username or parts.password or parts.query:
        raise ConfigError("--endpoint takes no user name, password or query. Put the key in THREEM_API_KEY.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}"
