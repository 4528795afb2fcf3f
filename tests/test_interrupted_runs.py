"""Runs that are killed, run twice at once, or meet a full disk."""

import errno
import json
import shutil
from pathlib import Path

import pytest
from toy import TINY

import threem
from threem.files import sole_writer
from threem.pretrained import hub
from threem.store.manifest import BUNDLED, bundled_models, read_manifest


@pytest.fixture
def command(toy, seeing_model, tmp_path):
    (tmp_path / "photos").mkdir()
    for index in range(3):
        shutil.copy(toy.folder / f"p{index}.jpg", tmp_path / "photos")
    return ["caption", tmp_path / "photos", "-m", seeing_model, "-s", "pirate", "-o", tmp_path / "out.json"]


@pytest.fixture
def killed(run, command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("threem.outputs.file.File.close", lambda *_, **__: None)
        run(*command)


def captioned(tmp_path):
    return sorted(one["image_id"] for one in json.loads((tmp_path / "out.json").read_text()))


def test_a_second_run_on_one_file_is_refused(run, command, tmp_path):
    with sole_writer(tmp_path / "out.json"):
        done = run(*command)
    assert (done.status, "Another run" in done.err) == (2, True)
    assert run(*command).status == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "photos"]


def test_it_goes_on_after_a_finished_photo_was_deleted(run, command, killed, tmp_path):
    (tmp_path / "photos" / "p0.jpg").unlink()
    assert (run(*command).status, captioned(tmp_path)) == (0, ["p1", "p2"])


def test_it_goes_on_after_the_journal_was_cut(run, command, killed, tmp_path):
    journal = tmp_path / "out.json.unfinished"
    journal.write_bytes(journal.read_bytes()[:-20])
    assert (run(*command).status, captioned(tmp_path)) == (0, ["p0", "p1", "p2"])


@pytest.mark.parametrize("room", [0, 1, 2])
def test_it_goes_on_after_a_full_disk(run, command, tmp_path, monkeypatch, room):
    write, written = Path.write_bytes, []

    def filling(path, content):
        if path.parent == tmp_path:
            if len(written) == room:
                raise OSError(errno.ENOSPC, "No space left on device")
            written.append(path)
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        done = run(*command)
    assert (done.status, "out.json" in done.err) == (1, True)
    assert (run(*command).status, captioned(tmp_path)) == (0, ["p0", "p1", "p2"])


def test_a_half_trained_model_says_so(run, toy, base, tmp_path, break_off):
    break_off(30)
    with pytest.raises(KeyboardInterrupt):
        threem.train(toy.table, tmp_path, epochs=8, settings=TINY | {"describer": base, "backbone": "describer"})
    assert "of 8 epochs" in run("caption", toy.folder / "p0.jpg", "-m", tmp_path).err
    assert "of 8 epochs" in run("info", "-m", tmp_path).out
    assert not any(read_manifest(BUNDLED / name).interruption for name in bundled_models())


def test_evaluate_writes_json_to_a_json_file(toy, seeing_model, tmp_path):
    threem.evaluate(toy.table, seeing_model, metrics="bleu", output=tmp_path / "out.json")
    assert {one["style"] for one in json.loads((tmp_path / "out.json").read_text())} == {"pirate", "butler"}


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    folder = tmp_path / "models--someone--voice" / "snapshots" / ("a" * 40)
    folder.mkdir(parents=True)
    (folder / "model.json").touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    return folder


def test_what_was_downloaded_by_its_hash_serves_offline(snapshot, monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(hub, "_download", offline)
    assert hub.fetch("someone/voice", ["model.json"]) == snapshot


def test_a_branch_that_is_asked_for_by_name_is_updated(snapshot, monkeypatch):
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs" / "main").write_text(snapshot.name)
    monkeypatch.setattr(hub, "_download", lambda *_: Path("newer"))
    assert hub.fetch("someone/voice", ["model.json"], exactly=True) == snapshot
    assert hub.fetch("someone/voice", ["model.json"], "main", exactly=True) == Path("newer")


def test_a_folder_that_cannot_take_sidecars_is_found_before_any_captioning(run, server, toy, tmp_path, monkeypatch):
    shutil.copy(toy.folder / "p0.jpg", tmp_path)
    monkeypatch.setattr("os.access", lambda *_, **__: False)  # root may write anywhere
    done = run("caption", tmp_path, *server.flags, "--format=sidecar")
    assert (done.status, "not a writable folder" in done.err, server.asked) == (2, True, [])
