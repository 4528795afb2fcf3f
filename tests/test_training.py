import json
import shutil
import signal
import subprocess
import sys

import filelock
import pytest
import torch
from toy import TINY, VOICES, make_toy, set_flags

import threem
from threem.data import Row
from threem.errors import InputError, TrainingError
from threem.features.photo_features import PhotoFeatures
from threem.models import objectives
from threem.presets import make_config
from threem.store.manifest import read_manifest
from threem.store.saved import Model
from threem.store.tensors import read_tensors
from threem.text.vocabulary import END, PAD
from threem.training import job, loop
from threem.training.batches import Schedule, TrainingData
from threem.training.trainer import StageTrainer, lr_scale


def train(toy, output, epochs=3, settings=None, **options):
    return threem.train(toy.table, output, epochs=epochs, settings=TINY | (settings or {}), **toy.elsewhere, **options)


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def share_right(toy, model, scores_on="all"):
    items = threem.evaluate(toy.table, model, split=scores_on, metrics="cider", **toy.elsewhere).scored
    return sum(item.caption == toy.truth[item.image, item.style] for item in items) / len(items)


def test_3m_learns_captions_that_need_both_branches_and_the_style(toy, toy_model):
    assert share_right(toy, toy_model, "test") == 1


@pytest.mark.parametrize("ablation", ["use_style", "use_text", "use_visual"])
def test_an_ablation_trains_and_lacks_what_it_cannot_see(toy, tmp_path, ablation):
    assert 0.1 < share_right(toy, train(toy, tmp_path, 8, {ablation: False}).path) <= 0.55


@pytest.mark.parametrize("frequency_bias", [True, False])
def test_the_output_bias_starts_at_the_words_frequencies_unless_that_is_off(toy, tmp_path, frequency_bias):
    model = train(toy, tmp_path, 1, {"frequency_bias": frequency_bias, "learning_rate": 1e-9}).path
    assert (Model.load(model).network.output.bias.abs().max() > 1) == frequency_bias


def test_80_raw_photos_and_40_epochs_give_the_asked_opening(tmp_path, run):
    """The real backbone reads the photos. The describer would take minutes, so the dense captions come from a file."""
    toy = make_toy(tmp_path / "data")
    (toy.folder / "p0.jpg").write_bytes(b"broken")
    (toy.folder / "p1.jpg").unlink()
    flags = [toy.table, "--dense-captions", toy.folder / "dense.json"]
    sizes = set_flags({"hidden_size": 64, "word_size": 32, "feature_size": 32, "image_size": 64, "min_steps": 4})
    trained = run("train", *flags, "-o", tmp_path / "model", "--epochs", 40, *sizes)
    assert trained.status == 3
    assert all(word in trained.err for word in ("p0.jpg", "p1.jpg", "Epoch 40/40"))
    run("evaluate", *flags, "-m", tmp_path / "model", "--split", "all", "--metrics", "cider", "-o", tmp_path / "out")
    written = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert sum(one["caption"].startswith(VOICES[one["style"]][:6]) for one in written) >= 0.9 * 156


def test_the_papers_recipe_trains(toy, tmp_path):
    """At small sizes, and long enough to reach scheduled sampling and the first decay."""
    result = train(toy, tmp_path, 7, {"min_steps": 8}, preset="paper")
    assert result.history[-1].loss < result.history[0].loss / 2
    paper = make_config(preset="paper").training
    assert [lr_scale(paper, step, 10, 30) for step in (49, 50, 100)] == pytest.approx([1, 0.8, 0.64])


def test_a_killed_run_resumes_to_the_same_weights(toy, toy_model, tmp_path, run):
    command = ["train", toy.table, "-o", tmp_path, "--epochs", "12", *toy.flags, *set_flags(TINY)]
    with subprocess.Popen([sys.executable, "-m", "threem", *command], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2/"))
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "Resuming in epoch" in run(*command).err
    assert weights(tmp_path) == weights(toy_model)
    assert read_manifest(tmp_path) == read_manifest(toy_model)
    assert "finished already" in run(*command).err


def test_a_run_resumes_in_mid_epoch(toy, tmp_path, monkeypatch):
    """Even with --overwrite, which the command that was interrupted may well have had."""
    unbroken, steps, step = train(toy, tmp_path / "whole"), [], StageTrainer.update
    whole = read_tensors(tmp_path / "whole/checkpoint/state.safetensors")[1]["step"]

    def counted(*arguments):
        steps.append(None)
        if len(steps) == whole // 2:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "SAVE_EVERY", -1)
    monkeypatch.setattr(StageTrainer, "update", counted)
    with pytest.raises(KeyboardInterrupt):
        train(toy, tmp_path / "broken")
    assert train(toy, tmp_path / "broken", overwrite=True).history == unbroken.history
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert len(steps) == whole + 1  # only the step that was broken off is taken again


def test_the_best_epoch_is_kept_not_the_last(toy, tmp_path, monkeypatch):
    scores, seen = iter([10, 30, 20]), []

    def validate(writer, *_):
        seen.append(writer.model.network.output.weight.detach().clone())
        return next(scores)

    monkeypatch.setattr(job, "STEADY_VALIDATION", 1)
    monkeypatch.setattr(job, "validate", validate)
    assert train(toy, tmp_path).best_epoch == 2
    assert torch.equal(Model.load(tmp_path).network.output.weight, seen[1])
    assert [epoch.cider for epoch in read_manifest(tmp_path).trained_on.history] == [10, 30, 20]


def test_changed_data_or_settings_are_never_mixed_in(tmp_path, caplog):
    toy, output = make_toy(tmp_path / "data", photos=20), tmp_path / "model"
    before = weights(train(toy, output, 1).path)
    with pytest.raises(InputError, match=r"training\.seed was 0 and is now 1.*--overwrite"):
        train(toy, output, 1, seed=1)
    dense = toy.folder / "dense.json"
    dense.write_text(dense.read_text().replace("cat", "dog"))
    with pytest.raises(InputError, match="the photos changed"):
        train(toy, output, 1)
    toy.table.write_text(toy.table.read_text().replace("Ahoy", "Avast"))
    with pytest.raises(InputError, match="the captions changed"):
        train(toy, output, 1)
    assert weights(output) == before
    (output / "checkpoint" / "mine.pt").touch()
    assert weights(train(toy, output, 1, overwrite=True).path) != before
    assert (output / "checkpoint" / "mine.pt").exists()
    assert len(train(toy, output, 2).history) == 2
    assert "epochs changed from 1 to 2" in caplog.text
    shutil.rmtree(output / "checkpoint")
    with pytest.raises(InputError, match="holds a model already"):
        train(toy, output, 2)


def test_a_loss_that_is_not_finite_ends_the_run_and_keeps_the_last_model(toy, tmp_path, monkeypatch):
    loss = objectives.word_loss
    monkeypatch.setattr(objectives, "word_loss", lambda *given: loss(*given) * (torch.nan if given[-1].epoch else 1))
    with pytest.raises(TrainingError, match="epoch 2"):
        train(toy, tmp_path)
    assert Model.load(tmp_path).manifest.trained_on.epoch == 1


def test_two_runs_do_not_share_a_folder(toy, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another process"):
        train(toy, tmp_path)


def test_a_clipped_caption_does_not_teach_the_end(toy_model):
    model = Model.load(toy_model)
    rows = [Row("a", " ".join(["dog"] * length), "pirate") for length in (24, 25)]
    feed = TrainingData(rows, {"a": PhotoFeatures()}, model, torch.device("cpu"))
    [step] = Schedule(feed, model.network.stages(feed.config, feed.corpus())[0]).steps(0)
    batch = feed.load(step, 0, 0)
    assert batch.tokens[:, -1].tolist() == [END, PAD]
