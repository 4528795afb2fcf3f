"""The library of lines that comes with threem."""

from collections import Counter

import numpy as np
import pytest

from threem.album import runs_of, words_of
from threem.errors import ModelError
from threem.lines.checks import faults_of
from threem.lines.library import FOLDER, Library, open_library
from threem.lines.markedness import markedness
from threem.lines.matching import SceneMatcher, stored_embeddings
from threem.store.manifest import LIBRARY_VOICES

ANY_PHOTO = "# any photo\n" + "".join(f"{voice}: A {voice} line, {n}.\n" for voice in LIBRARY_VOICES for n in "ab")


def library_of(text, folder, **writing):
    (folder / "lines").mkdir()
    (folder / "lines" / "all.txt").write_text(ANY_PHOTO + text, **writing)
    return Library(folder)


def test_it_keeps_its_rules():
    assert list(faults_of(open_library())) == []


def test_no_run_of_six_words_is_in_more_than_five_lines():
    lines = [line for scene in open_library().scenes.values() for voice in scene.voices for line in scene.lines(voice)]
    runs = Counter(run for line in lines for run in set(runs_of(words_of(line), 6)))
    assert len(lines) > 75_000
    assert max(runs.values()) <= 5


def test_it_has_4000_scenes_and_300_with_twelve_lines_in_each_voice():
    fewest = [min(len(scene.lines(voice)) for voice in LIBRARY_VOICES) for scene in open_library().visible]
    assert len(fewest) >= 4000
    assert sum(count >= 12 for count in fewest) >= 300


@pytest.mark.parametrize("name", ["a cat", "a dog", "a mug", "a ceramic bowl", "a baby", "flowers"])
def test_a_common_subject_has_a_line_for_each_of_40_photos(name):
    library = open_library()
    lineage = list(library.lineage(library.scenes[name]))
    assert min(sum(len(scene.lines(voice)) for scene in lineage) for voice in LIBRARY_VOICES) >= 40


def test_the_embeddings_are_those_of_todays_scenes():
    assert set(stored_embeddings(FOLDER)) == {scene.name for scene in open_library().visible}


def test_strength_can_tell_a_marked_line_from_a_plain_one():
    plain, marked = (markedness(open_library(), line, "romantic") for line in ("A mug of tea.", "Kiss me, darling."))
    assert marked > plain + 0.5


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("# a cat\nhumorous: Only one line here.\n", "fewer than 2 lines"),
        ("# a grave\nrespectful: A.\nrespectful: B.\nhumorous: C.\n", "only respectful"),
        ("# a grave\nrespectful: Quiet now.\nrespectful: quiet, now!\n", "2 lines say"),
        ("# a grave\n" + "".join(f"respectful: All this place needs is a {n}.\n" for n in range(6)), "6 lines share"),
    ],
)
def test_a_broken_rule_is_named(tmp_path, text, fault):
    assert fault in " ".join(faults_of(library_of(text, tmp_path)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# a cat\nhumourous: A line.\n", "Did you mean"),
        ("# a cat\nbroader: a pet\n", "not a scene"),
        ("# a cat\nbroader: a cat\n", "not a scene"),
        ("# a cat\n# a cat\n", "has the scene"),
    ],
)
def test_a_slip_in_a_file_is_explained(tmp_path, text, cause):
    with pytest.raises(ModelError, match=cause):
        list(faults_of(library_of(text, tmp_path)))


def test_a_file_that_was_saved_on_windows_reads_the_same(tmp_path):
    library = library_of("\n# a cat \nhumorous:  Café: a line. \n", tmp_path, encoding="utf-8-sig", newline="\r\n")
    assert library.scenes["a cat"].lines("humorous") == ["Café: a line."]


def test_a_scene_is_as_near_to_its_own_embedding_as_can_be():
    matcher = SceneMatcher(open_library())
    cosines = matcher.embeddings @ matcher.embeddings[7]
    assert matcher.near(cosines)[0] == 7
    assert np.isfinite(matcher.evidence(matcher.embeddings[7], matcher.near(cosines))).all()
