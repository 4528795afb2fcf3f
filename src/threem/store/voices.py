"""The voices that were taught in the page. Each is a saved model in the user's data folder."""

import os
import re
import unicodedata
from pathlib import Path

import platformdirs

from threem.errors import ConfigError
from threem.text.styles import FACTUAL

NAME_CHARS = 40
_RESERVED = re.compile(rf"{FACTUAL}|base|con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # the last six by Windows


def voices_folder() -> Path:
    """Below `THREEM_DATA`, or else the platform's data folder."""
    return Path(os.environ.get("THREEM_DATA") or platformdirs.user_data_dir("threem")).expanduser() / "voices"


def saved_voices() -> dict[str, Path]:
    folders = sorted(path.parent for path in voices_folder().glob("*/model.json"))
    return {unicodedata.normalize("NFC", one.name): one for one in folders if not one.name.startswith(".")}


def checked_voice_name(name: str) -> str:
    """It names a folder, so it can hold nothing of a path."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not re.fullmatch(rf"[^\W_][\w -]{{0,{NAME_CHARS - 1}}}", name):
        raise ConfigError(f"A voice's name is 1 to {NAME_CHARS} letters, digits, spaces and hyphens.")
    if _RESERVED.fullmatch(name):
        raise ConfigError(f"The name {name} is reserved. Choose another.")
    return name
