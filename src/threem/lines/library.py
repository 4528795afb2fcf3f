"""The library as it is written: a text file for each subject. Reading it needs no PyTorch.

# a sleeping cat
broader: a cat
humorous: Sixteen hours of sleep a day, and still no time for me.
humorous?: Do not disturb.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from threem.errors import ModelError, suggest
from threem.store.manifest import BUNDLED, DEFAULT_MODEL, LIBRARY_VOICES

FOLDER = BUNDLED / DEFAULT_MODEL
RESPECTFUL = "respectful"  # the one voice of a solemn scene
BROADER = "broader"
NOTE_WORDS = "note words"  # a scene that has these is found in a photo's note, and not in the photo
NEEDS_READING = "needs reading"  # its point is in its words or figures
VAGUE = "vague"  # so broad that a line for it says little about any one photo
SPARE = "?"  # after a voice, it marks a line that is weaker, riskier or very short
ANY_PHOTO = "any photo"
KEYS = (BROADER, NOTE_WORDS, NEEDS_READING, VAGUE, *LIBRARY_VOICES, RESPECTFUL)


@dataclass(frozen=True, eq=False)
class Scene:
    """Its rows are parsed when they are first needed, since a run uses few of the scenes."""

    name: str
    file: Path
    body: str

    @cached_property
    def broader(self) -> str | None:
        """The scene that is true of every photo of this one."""
        return next(iter(self._values(BROADER)), None)

    @cached_property
    def note_words(self) -> list[str]:
        return [word.strip() for row in self._values(NOTE_WORDS) for word in row.split(",")]

    @property
    def is_vague(self) -> bool:
        return bool(self._values(VAGUE))

    @property
    def needs_reading(self) -> bool:
        return bool(self._values(NEEDS_READING))

    @cached_property
    def is_solemn(self) -> bool:
        return self.name != ANY_PHOTO and f"\n{RESPECTFUL}:" in self.body

    @property
    def is_visible(self) -> bool:
        """Whether photos are matched against it."""
        return self.name != ANY_PHOTO and not self.note_words

    @cached_property
    def rows(self) -> dict[str, list[str]]:
        rows = defaultdict(list)
        for row in filter(str.strip, self.body.split("\n")):
            key, _, value = row.partition(":")
            if (key := key.removesuffix(SPARE)) not in KEYS or not value.strip():
                raise ModelError(f"{self.file}, under {self.name!r}: cannot read {row!r}. {suggest(key[:20], KEYS)}")
            rows[key].append(value.strip())
        return dict(rows)

    @property
    def voices(self) -> list[str]:
        return [key for key in self.rows if key in (*LIBRARY_VOICES, RESPECTFUL)]

    def lines(self, voice: str) -> list[str]:
        return self.rows.get(voice, [])

    def spare_lines(self, voice: str) -> list[str]:
        return self._values(voice + SPARE)

    def _values(self, key: str) -> list[str]:
        return [rest.partition("\n")[0].strip() for rest in self.body.split(f"\n{key}:")[1:]]


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scenes: dict[str, Scene] = {}
        for file in _files(folder):
            for block in ("\n" + file.read_text(encoding="utf-8-sig")).split("\n# ")[1:]:
                name, _, body = block.partition("\n")
                if (name := name.strip()) in self.scenes:
                    raise ModelError(f"{file} has the scene {name!r}, and so has {self.scenes[name].file.name}.")
                self.scenes[name] = Scene(name, file, f"\n{body}")
        self.visible = [scene for scene in self.scenes.values() if scene.is_visible]
        self.any_photo = self.scenes[ANY_PHOTO]

    def lineage(self, scene: Scene) -> Iterator[Scene]:
        """The scene, and then each broader one."""
        seen = set()
        while scene.broader:
            yield scene
            seen.add(scene.name)
            if scene.broader not in self.scenes or scene.broader in seen:
                raise ModelError(f"{scene.file}: {scene.broader!r} is not a scene that is broader than {scene.name!r}.")
            scene = self.scenes[scene.broader]
        yield scene


@cache
def open_library() -> Library:
    return Library(FOLDER)


@cache
def library_version() -> str:
    """It changes whenever a photo could get another line."""
    digest = hashlib.sha256()
    for file in [*_files(FOLDER), *sorted(FOLDER.glob("scenes.*"))]:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _files(folder: Path) -> list[Path]:
    return sorted((folder / "lines").glob("[!.]*.txt"))
