"""The errors that threem raises on purpose. Each message names its cause."""

import difflib
from collections.abc import Iterable


class ThreemError(Exception):
    """The base of every error below."""


class InputError(ThreemError):
    """Something that the caller gave cannot be used. Commands exit with status 2."""


class ConfigError(InputError):
    """An unknown setting, or a value out of range."""


class DataError(InputError):
    """A caption file that is missing, malformed or ambiguous."""


class PhotoError(InputError):
    """A photo that is missing, damaged or too large. From a captioner, it has `image` and `index` as a caption does."""

    def __init__(self, message: str, image: str | None = None, index: int | None = None) -> None:
        super().__init__(message)
        self.image = image
        self.index = index


class MetadataError(InputError):
    """A photo's metadata, or its sidecar, that cannot be read or cannot be written back whole."""


class StyleError(InputError):
    """A style that the model does not have."""


class ModelError(InputError):
    """A model or checkpoint that is missing, damaged or of a newer format."""


class SetupError(InputError):
    """Something has to be installed or downloaded first."""


class DownloadError(ThreemError):
    """The network, or the service at its other end, failed."""


class ServerError(ThreemError):
    """The server that `--endpoint` names is down, or keeps failing."""


class TrainingError(ThreemError):
    """A run that cannot go on. Its last checkpoint is kept."""


def first_few(names: Iterable[object], most: int = 5) -> str:
    """`a, b, c and 7 more`, for a message."""
    listed = [str(name) for name in names]
    rest = len(listed) - most
    return ", ".join(listed[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a wrong one."""
    by_fold = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(wrong.casefold(), by_fold, n=3, cutoff=0.55)
    offer = f"Did you mean {' or '.join(by_fold[name] for name in near)}? " if near else ""
    if near and len(by_fold) > 12:
        return offer.strip()
    return f"{offer}Known: {first_few(by_fold.values(), 12)}."
