"""The rules that the library keeps. A test holds it to them, and so does the script that rebuilds it."""

from collections import Counter
from collections.abc import Iterator

from threem.album import runs_of, words_of
from threem.lines.library import RESPECTFUL, Library, Scene
from threem.store.manifest import LIBRARY_VOICES

FEWEST_LINES = 2  # of a scene, in each of its voices
LONGEST_LINE = 120  # characters
FRAME_WORDS = 6
MOST_SHARING = 5  # lines that share one run of FRAME_WORDS words. More would be a frame with the noun changed


def faults_of(library: Library) -> Iterator[str]:
    for scene in library.scenes.values():
        yield from (f"{scene.file.name}, {scene.name!r}: {fault}." for fault in _faults_of_scene(scene, library))
    lines = [line for scene in library.scenes.values() for voice in scene.voices for line in scene.lines(voice)]
    copies = Counter(tuple(words_of(line)) for line in lines)
    yield from (f"{count} lines say {' '.join(words)!r}." for words, count in copies.items() if count > 1)
    sharing = Counter(run for line in lines for run in set(runs_of(words_of(line), FRAME_WORDS)))
    yield from (f"{count} lines share {' '.join(run)!r}." for run, count in sharing.items() if count > MOST_SHARING)


def _faults_of_scene(scene: Scene, library: Library) -> Iterator[str]:
    wanted = [RESPECTFUL] if scene.is_solemn else LIBRARY_VOICES
    if few := [voice for voice in wanted if len(scene.lines(voice)) < FEWEST_LINES]:
        yield f"it has fewer than {FEWEST_LINES} lines in {few[0]}"
    if scene.is_solemn and scene.voices != [RESPECTFUL]:
        yield f"a solemn scene has only {RESPECTFUL} lines"
    if any(
        broader.is_solemn != scene.is_solemn or not broader.is_visible for broader in list(library.lineage(scene))[1:]
    ):
        yield "a broader scene must be one that can be seen, and solemn only if this one is"
    for line in (line for voice in scene.voices for line in scene.lines(voice)):
        if len(line) > LONGEST_LINE:
            yield f"{line!r} has more than {LONGEST_LINE} characters"
