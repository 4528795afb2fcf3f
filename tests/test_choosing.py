"""Choosing a line, with a small library and made-up matches."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from threem.album import Album
from threem.config import DecodingConfig
from threem.lines.choosing import LineChooser, View
from threem.lines.library import Library, open_library
from threem.lines.matching import Match
from threem.lines.notes import solemn_scene_of, with_note
from threem.request import Frame, Request

TEXT = """
# a cat
humorous: I pay the rent, and the cat collects it.
humorous: Nine lives, and all of them spent asleep.

# a cat in a box
broader: a cat
humorous: The cat's new bed came in this much-loved box.
humorous: Boxed cat, and not for sale.

# a dog
humorous: The dog has never once been surprised by dinner.

# a grave
respectful: Remembered here, and never far from our thoughts.

# a loss
note words: funeral
respectful: We carry them with us every single day.

# any photo
humorous: I took this on purpose, whatever you have heard.
humorous?: No comment.
respectful: A moment that asks for some quiet.
"""
CAT = {"a cat in a box": 0.97, "a dog": 0.1, "a cat": 0.99}  # the nearest first


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("library") / "lines").mkdir()
    (folder / "all.txt").write_text(TEXT)
    return Library(folder.parent)


@pytest.fixture
def choose(library):
    def choose(fits, album=None, note="", max_chars=None, **options):
        sizes = {"a cat": 9}
        matches = [
            Match(library.scenes[name], 0.1, math.log(p / (1 - p)), sizes.get(name, 1)) for name, p in fits.items()
        ]
        request = Request(None, "humorous", note, Frame(max_chars=max_chars))
        view = View(matches, np.linspace(-0.1, 0.1, 16))
        return LineChooser(library).choose(view, request, DecodingConfig(**options), album or Album())

    return choose


def test_an_album_gets_narrow_lines_then_broad_ones_and_then_the_one_used_longest_ago(choose):
    album, said = Album(), []
    for _ in range(9):
        [choice] = choose(CAT, album)
        album.add(choice.text)
        said.append(choice)
    assert [one.scene for one in said[:6]] == ["a cat in a box"] * 2 + ["a cat"] * 2 + ["any photo"] * 2
    assert len({one.text for one in said[:6]}) == 6
    assert said[5].text == "No comment."  # a spare line comes last
    assert said[6:] == said[:3]


def test_an_unsure_scene_gives_way_to_a_broader_one(choose):
    assert choose(CAT | {"a cat in a box": 0.6})[0].scene == "a cat"


def test_a_photo_that_matches_nothing_gets_a_line_for_any_photo_and_a_low_logprob(choose):
    [choice] = choose({"a dog": 0.1})
    assert choice.scene == "any photo"
    assert choice.logprob == pytest.approx(math.log(0.1))


def test_logprob_is_below_zero_however_sure(choose):
    assert round(choose({"a cat": 1 - 1e-12})[0].logprob, 4) < 0


def test_a_note_that_names_a_near_scene_is_believed(choose):
    unsure = {"a cat": 0.6, "a dog": 0.45}
    assert choose(unsure)[0].scene == "a cat"
    assert choose(unsure, note="Rex, our dog")[0].scene == "a dog"


@pytest.mark.parametrize(
    ("fits", "note", "scene"),
    [
        ({"a cat": 0.99, "a grave": 0.9}, "", "a grave"),
        ({"a cat": 0.99, "a grave": 0.3}, "", "any photo"),
        (CAT, "After the Funeral", "a loss"),
    ],
)
def test_no_voice_jokes_at_a_solemn_photo_even_when_its_lines_run_out(choose, library, fits, note, scene):
    respectful = [line for one in library.scenes.values() for line in one.lines("respectful")]
    assert choose(fits, note=note)[0].scene == scene
    for choice in choose(fits, Album(respectful), note, n=9, sample=True, strength=5):
        assert choice.text.endswith(tuple(respectful))


def test_a_limit_chooses_a_whole_line_that_fits(choose):
    assert choose(CAT, max_words=6)[0].text == "Boxed cat, and not for sale."
    assert choose(CAT, note="Tom", max_chars=20)[0].text == "Tom. No comment."
    assert not choose(CAT, max_words=1)[0].finished


def test_a_ban_reaches_into_hyphenated_words_and_possessives(choose):
    assert "much-loved" not in " ".join(one.text for one in choose(CAT, n=9, ban=["LOVED"]))
    assert choose(CAT, ban=["cat"])[0].text == "Nine lives, and all of them spent asleep."


def test_sampling_follows_its_seed_and_never_takes_a_scene_that_does_not_fit(choose):
    def draws(**options):
        return [choose(CAT, sample=True, seed=seed, **options)[0] for seed in range(60)]

    assert draws() == draws()
    assert {one.scene for one in draws(temperature=5)} == {"a cat", "a cat in a box"}
    assert {one.scene for one in draws(temperature=0.01)} == {"a cat in a box"}


@given(st.text(max_size=9), st.text(max_size=9), st.sampled_from(["No comment.", "Nine lives, and all of them spent."]))
def test_an_album_finds_a_line_inside_any_frame(prefix, suffix, line):
    album = Album(["Something else.", f"{prefix} {line.upper()} {suffix}"])
    assert album.last_use(line) == 1
    assert album.last_use("Nine lives, and all for me.") is None


@pytest.mark.parametrize(
    ("note", "caption"),
    [
        ("Biscuit, 3rd birthday", "Biscuit, 3rd birthday. Good dog."),
        ("Back in stock!", "Back in stock! Good dog."),
        ("Zoë 🎉", "Zoë 🎉 Good dog."),
        ("£18.50", "£18.50. Good dog."),
        ("first day home", "Good dog. (first day home)"),
        ("#dogs @mia", "Good dog. #dogs @mia"),
    ],
)
def test_a_note_is_joined_on_exactly_as_typed(note, caption):
    assert with_note("Good dog.", note) == caption


@pytest.mark.parametrize(
    ("note", "scene"),
    [
        ("R.I.P. Biscuit", "a loss"),
        ("Grandad, 1941–2023", "any photo"),
        ("March 3, 1941 – May 4, 2023", "any photo"),
        ("12/03/1941 - 04/05/2023", "any photo"),
        ("Dad passed this morning", "a loss"),
        ("#RIPGrandma", "a loss"),
        ("#InLovingMemory", "a loss"),
        ("We lost Biscuit today", "any photo"),
        ("Baby Mia, born at St Mary's Hospital", "any photo"),
        ("Happy anniversary, 1974-2024", None),
        ("Shiva, 3rd birthday", None),
        ("My late lunch, then a food coma", None),
        ("Mum passed her driving test", None),
        ("Mum's FUNERAL flowers", "a loss"),
        ("Hiroshima Peace Park", "a loss"),
        ("Dad, day 3 in the hospital's garden", "an illness"),
        ("Our street after the flood", "a disaster"),
        ("Death by chocolate", None),
        ("Crash course in glazing", None),
        ("Winter 2023-2024, order 1950-2020-7", None),
        ("Road trip with gravy", None),
    ],
)
def test_a_note_can_call_for_respect(note, scene):
    found = solemn_scene_of(note, open_library())
    assert (found and found.name) == scene
