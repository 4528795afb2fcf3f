"""The default model itself, on real photos."""

import gzip
import json
from pathlib import Path

import pytest
import torch

import threem
from threem.photos.loading import load_photo
from threem.pretrained.llama import DecodeCache
from threem.pretrained.smolvlm import see
from threem.runtime.onednn import can_pack
from threem.store.manifest import BUNDLED, read_manifest
from threem.writers.local import load_local

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "src" / "threem" / "samples"
SHOWN = [SAMPLES / name for name in ("coffee.jpg", "rocket.jpg", "cat.jpg")]
CAT = SHOWN[-1]


@pytest.fixture(scope="module")
def captioner():
    return threem.Captioner.load(device="cpu", precision="fp32")


def lines_of(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def test_it_says_what_the_readme_shows(captioner):
    said = list(captioner.caption_many(SHOWN))
    assert [one.style for one in said] == ["factual", "humorous", "romantic"] * 3
    assert [one.text for one in said if one.text not in (ROOT / "README.md").read_text()] == []


@pytest.mark.skipif(not can_pack(), reason="int8 needs an x86 processor")
@torch.inference_mode()
def test_its_language_model_predicts_nearly_the_same_in_int8():
    def logprobs(writer):
        network = writer.model.network
        text = network.language.embed([network.prompts.encode("A striped cat with green eyes looks at the camera.")])
        state = DecodeCache(network.language, network.prefill_photos([grid]), torch.tensor([0]))
        return network.language.head(state.extend(text)[0])[0].log_softmax(1)

    quick = load_local("everyday", device="cpu", precision="int8")
    tower = quick.model.network.base.tower(quick.runtime)
    grid = torch.from_numpy(see(tower, [load_photo(CAT)], quick.runtime)[0])
    exact = logprobs(load_local("everyday", device="cpu", precision="fp32"))
    assert 0 < (exact.exp() * (exact - logprobs(quick))).sum(1).mean() < 0.015  # the KL divergence a token


def test_it_spells_a_notes_names(captioner):
    text = captioner.caption(CAT, "cheerful", note="Zoë Okonkwo, 3rd birthday").text
    assert (text.count("Zoë Okonkwo"), "3rd birthday" in text) == (1, True)


def test_a_short_caption_is_a_whole_sentence(captioner):
    caption = captioner.caption(CAT, max_words=6)
    assert (caption.finished, len(caption.text.split()) <= 6, caption.text[-1]) == (True, True, ".")


def test_its_terms_are_open_and_each_photo_that_it_saw_is_credited(run):
    about = run("info").out
    assert ("commercially" in about, "credits.jsonl.gz" in about) == (True, True)
    credited = {one["file"] for one in lines_of(BUNDLED / "everyday" / "credits.jsonl.gz")}
    manifest = read_manifest(BUNDLED / "everyday")
    rounds = [ROOT / "data" / "everyday" / one.data for one in (*manifest.built_on, manifest.trained_on)]
    seen = {example["image"] for path in rounds for example in lines_of(path) if "image" in example}
    assert len(seen) > 300
    assert seen <= credited
