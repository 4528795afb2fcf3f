"""The real SmolVLM: untouched, with the bundled adapters, and trained."""

import shutil
from pathlib import Path

import pytest

import threem
from threem.data.formats.personality import POLITE
from threem.store.manifest import BUNDLED

ROOT = Path(__file__).parents[1]
CAT = ROOT / "src" / "threem" / "samples" / "cat.jpg"
EXACT = {"device": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def traits():
    return threem.Captioner.load("personality-vlm", **EXACT)


def test_the_personalities_speak_of_the_photo_and_the_rude_ones_only_when_asked(traits):
    said = list(traits.caption_many(CAT))
    assert (len(traits.styles), [one.style for one in said]) == (215, list(POLITE))
    assert len({one.text for one in said}) >= 7
    assert sum("cat" in one.text.lower() or "eye" in one.text.lower() for one in said) >= 6
    assert traits.caption(CAT).style == POLITE[0]
    assert traits.caption(CAT, "stoic").style == "Stoic (Unemotional, Matter-of-fact)"


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (
            "flickrstyle-vlm",
            {
                "factual": "A cat is looking at the camera.",
                "humorous": "A cat is staring at the camera with its eyes wide open.",
                "romantic": "A cat is looking at the camera with a curious expression.",
            },
        ),
        (
            "personality-vlm",
            {"curious": "What are those cat eyes made of what?", "skeptical": "I doubt that cat has the proper eyes."},
        ),
    ],
)
def test_the_earlier_models_say_what_they_said_in_0_1(model, said):
    assert [one.text for one in threem.Captioner.load(model, **EXACT).caption_many(CAT, said)] == list(said.values())


def test_a_beam_turns_off_the_sampling_that_a_model_saved(traits):
    assert [traits._writer.decoding(**asked).sample for asked in ({}, {"beam": 3})] == [True, False]


def test_the_untouched_base_sees_a_cat():
    assert "cat" in threem.Captioner.load("base", **EXACT).caption(CAT).text.lower()


def test_all_bundled_weights_are_under_50_mb():
    assert sum(file.stat().st_size for file in BUNDLED.rglob("*.safetensors")) < 50e6


def test_the_real_base_trains(tmp_path):
    shutil.copy(CAT, tmp_path)
    (tmp_path / "cat.csv").write_text("image,caption,split\ncat.jpg,Behold: His Majesty!,train\n")
    threem.train(tmp_path / "cat.csv", tmp_path / "model", arch="vlm", epochs=12, **EXACT)
    assert threem.Captioner.load(tmp_path / "model", **EXACT).caption(CAT).text == "Behold: His Majesty!"
