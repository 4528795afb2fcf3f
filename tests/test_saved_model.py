import json
import shutil
from pathlib import Path

import pytest
import torch

import threem
from threem.bundle.saved import Model
from threem.errors import ModelError

KEPT = Path(__file__).parent / "saved" / "format-1" / "3m"


def test_saved_equals_loaded_and_int8_is_close(toy_model, tmp_path):
    model = Model.load(toy_model)
    model.save(tmp_path / "exact")
    model.save(tmp_path / "small", int8=True)
    exact, small = (Model.load(tmp_path / name) for name in ("exact", "small"))
    assert (exact.manifest, exact.vocabulary.words) == (model.manifest, model.vocabulary.words)
    torch.testing.assert_close(exact.network.state_dict(), model.network.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(small.network.state_dict(), model.network.state_dict(), rtol=0, atol=0.01)
    assert len({(tmp_path / name / "weights.safetensors").stat().st_size for name in ("exact", "small")}) == 2


def test_a_model_and_checkpoint_of_format_1_still_open(toy, tmp_path):
    """Never write these files again: they stand for what users have stored."""
    folder = shutil.copytree(KEPT, tmp_path / "model")
    threem.evaluate(toy.table, folder, metrics="cider", output=tmp_path / "now", **toy.elsewhere)
    now, then = (
        [json.loads(line) for line in file.read_text().splitlines()] for file in (tmp_path / "now", KEPT / "said.jsonl")
    )
    assert now == [line | {"logprob": pytest.approx(line["logprob"], abs=1e-3)} for line in then]
    before = Model.load(KEPT).manifest
    settings = {key: value for key, value in before.config.flat().items() if not key.startswith("features.")}
    history = threem.train(
        toy.table, folder, epochs=5, settings=settings | {"text.max_words": None}, **toy.elsewhere
    ).history
    assert history[:4] == before.trained_on.history
    assert history[4].loss < history[3].loss


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("weights.safetensors", lambda b: b[: len(b) // 2], "damaged or cut short"),
        ("weights.safetensors", lambda b: b[:-2] + b"\1\1", "checksum"),
        ("weights.safetensors", None, "missing"),
        ("model.json", None, "not a saved model"),
        ("model.json", lambda b: b[:50], "damaged"),
        ("model.json", lambda b: b.replace(b'"format_version": 1', b'"format_version": 2'), "newer.*Upgrade"),
        ("model.json", lambda b: b.replace(b'"hidden_size": 48', b'"hidden_size": 64'), r"model\.hidden_size"),
        ("model.json", lambda b: b.replace(b'"beam": 5', b'"beam": "wide"'), r"decoding\.beam"),
        ("vocabulary.json", lambda b: json.dumps(json.loads(b)[::-1]).encode(), "the word list"),
    ],
)
def test_a_damaged_edited_or_newer_model_is_explained(toy_model, tmp_path, name, change, message):
    file = shutil.copytree(toy_model, tmp_path / "model") / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(ModelError, match=message):
        threem.Captioner.load(file.parent)


def test_a_model_of_features_made_elsewhere_says_that_it_cannot_read_a_photo(toy, toy_model):
    with pytest.raises(ModelError, match="cannot read a raw photo"):
        threem.Captioner.load(toy_model).caption(toy.folder / "p0.jpg")


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(ModelError, match="Did you mean flickrstyle-3m"):
        threem.Captioner.load("flickrstyle3m")
