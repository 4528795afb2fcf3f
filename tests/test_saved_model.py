import json
import shutil
from pathlib import Path

import pytest
import torch

import threem
from threem.errors import ModelError
from threem.store.saved import Model

KEPT = Path(__file__).parent / "saved" / "format-1"
LSTM = {
    "backbone": "describer",
    "word_size": 8,
    "style_size": 4,
    "feature_size": 8,
    "hidden_size": 8,
    "attention_size": 4,
}
KINDS = {
    "3m": LSTM,
    "updown": LSTM | {"self_critical_epochs": 1},
    "stylenet": LSTM | {"style_epochs": 1},
    "sf-lstm": LSTM | {"style_epochs": 1},
    "mscap": LSTM | {"style_epochs": 1},
    "memcap": LSTM | {"style_epochs": 1, "self_critical_epochs": 1},
    "vlm": {"rank": 2},
    "taught": "captions.csv",
    "taught-from-words": "voice.txt",
}


def go_on(kind):
    """The command that each kept run was broken off in."""
    options = {"epochs": 2, "device": "cpu", "precision": "fp32"}
    if kind.startswith("taught"):
        settings = {"rank": 2, "batch_size": 4, "strength": 1}
        return threem.teach(
            f"data/{KINDS[kind]}",
            kind,
            style="pirate" if kind == "taught" else "maid",
            model="vlm",
            settings=settings,
            **options,
        )
    return threem.train("data/captions.csv", kind, arch=kind, settings=KINDS[kind] | {"describer": "base"}, **options)


def test_saved_equals_loaded_and_int8_is_close(toy_model, tmp_path):
    model = Model.load(toy_model)
    model.save(tmp_path / "exact")
    model.save(tmp_path / "small", int8=True)
    exact, small = (Model.load(tmp_path / name) for name in ("exact", "small"))
    assert (exact.manifest, exact.vocabulary.words) == (model.manifest, model.vocabulary.words)
    torch.testing.assert_close(exact.network.state_dict(), model.network.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(small.network.state_dict(), model.network.state_dict(), rtol=0, atol=0.01)
    assert len({(tmp_path / name / "weights.safetensors").stat().st_size for name in ("exact", "small")}) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_and_checkpoint_of_format_1_still_open(kind, tmp_path, monkeypatch, caplog):
    """Never write these files again: they stand for what users have stored."""
    monkeypatch.chdir(shutil.copytree(KEPT, tmp_path / "kept"))
    now = threem.Captioner.load(kind, device="cpu", precision="fp32").caption_many("data/p0.jpg", max_words=5, beam=2)
    then = map(json.loads, Path(kind, "said.jsonl").read_text().splitlines())
    # 0.1.0 called such a sentence whole.
    then = [one | {"finished": False} if one["caption"].rstrip(".").endswith(" has") else one for one in then]
    assert [one.as_record() for one in now] == [
        one | {"logprob": pytest.approx(one["logprob"], abs=2e-3), "scene": None} for one in then
    ]
    before = Model.load(Path(kind)).manifest.trained_on.history
    with caplog.at_level("INFO", "threem"):
        go_on(kind)
    after = Model.load(Path(kind)).manifest.trained_on.history
    assert ("Resuming" in caplog.text, after[: len(before)], len(after) > len(before)) == (True, before, True)


def test_a_prompted_model_and_checkpoint_of_format_2_still_open(tmp_path, monkeypatch, caplog):
    """Never write these files again either. They use format 1's base and photos."""
    shutil.copytree(KEPT, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(shutil.copytree(KEPT.with_name("format-2"), tmp_path, dirs_exist_ok=True))
    exact = {"device": "cpu", "precision": "fp32"}
    now = threem.Captioner.load("prompted-taught", **exact).caption_many("data/p0.jpg", beam=2)
    then = map(json.loads, Path("prompted-taught/said.jsonl").read_text().splitlines())
    assert [one.text for one in now] == [one["caption"] for one in then]
    with caplog.at_level("INFO", "threem"):
        threem.teach("shop.txt", "prompted-interrupted", style="shop", model="prompted", settings={"rank": 2}, **exact)
    assert "Resuming" in caplog.text
    resumed, whole = (Model.load(Path(name)) for name in ("prompted-interrupted", "prompted-taught"))
    assert resumed.manifest.styles == whole.manifest.styles
    torch.testing.assert_close(resumed.network.state_dict(), whole.network.state_dict(), atol=1e-3, rtol=0)


def test_a_saved_model_loads_by_its_hugging_face_name(seeing_model, toy, tmp_path, monkeypatch):
    """From the hub's own cache, as after a download: no public repository holds a threem model yet."""
    repository = tmp_path / "models--someone--voice"
    shutil.copytree(seeing_model, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    named, local = (
        threem.Captioner.load(name).caption(toy.folder / "p0.jpg") for name in ("someone/voice", seeing_model)
    )
    assert named == local


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("weights.safetensors", lambda b: b[: len(b) // 2], "damaged or cut short"),
        ("weights.safetensors", lambda b: b[:-2] + b"\1\1", "checksum"),
        ("weights.safetensors", None, "missing"),
        ("model.json", None, "not a saved model"),
        ("model.json", lambda b: b[:50], "damaged"),
        ("model.json", lambda b: b.replace(b'"format_version": 2', b'"format_version": 3'), "newer.*Upgrade"),
        ("model.json", lambda b: b.replace(b'"hidden_size": 48', b'"hidden_size": 64'), r"model\.hidden_size"),
        ("model.json", lambda b: b.replace(b'"threem_version": "', b'"new": 1, "threem_version": "9'), "upgrade"),
        ("model.json", lambda b: b.replace(b'"grid": 7', b'"grid": 5'), r"features\.grid"),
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
