import numpy as np
import pytest

from threem.features.cache import FeatureCache
from threem.files import replacing

ENTRY = {"grid": np.arange(600, dtype=np.float16).reshape(20, 30)}


def test_an_entry_is_keyed_by_content_extractor_and_settings(empty_cache):
    FeatureCache("a", {"size": 1}).put("ab12", ENTRY)
    assert np.array_equal(FeatureCache("a", {"size": 1}).get("ab12")["grid"], ENTRY["grid"])
    assert FeatureCache("a", {"size": 1}).get("ab13") is None
    assert FeatureCache("a", {"size": 2}).get("ab12") is None
    assert FeatureCache("b", {"size": 1}).get("ab12") is None


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"\1", lambda b: b"\xff" + b[1:]]
)
def test_a_damaged_entry_reads_as_missing(empty_cache, damage):
    FeatureCache("a", {}).put("ab12", ENTRY)
    [file] = empty_cache.rglob("*.safetensors")
    file.write_bytes(damage(file.read_bytes()))
    assert FeatureCache("a", {}).get("ab12") is None


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


def test_the_command_shows_and_clears_features_and_nothing_else(empty_cache, run):
    FeatureCache("a", {}).put("ab12", ENTRY)
    (empty_cache / "features" / "mine.npy").write_text("kept")
    assert str(empty_cache) in run("cache").out
    assert "1 entries" in run("cache").out
    run("cache", "--clear")
    assert "0 entries" in run("cache").out
    assert (empty_cache / "features" / "mine.npy").exists()
