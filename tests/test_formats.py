import gzip
import json
import os
import pickle
from collections import Counter

import numpy as np
import pytest
import torch

from threem.data import DataOptions, read_data
from threem.data.locate import locate_photos
from threem.errors import DataError
from threem.features.dense_files import read_dense_captions, write_dense_captions
from threem.features.feature_files import FeatureFiles, load_features


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def found(data):
    return [path and path.name for path in locate_photos(data, data.rows).values()]


def test_the_real_flickrstyle(shared):
    data = read_data(shared / "flickrstyle")
    counts = Counter((row.style, row.split) for row in data.rows)
    assert [counts["humorous", split] for split in data.splits] == [5600, 400, 1000]
    assert [counts["factual", split] for split in data.splits] == [28000, 2000, 5000]
    assert len({(row.image, row.split) for row in data.rows}) == 7000
    romantic = [row for row in data.rows if row.style == "romantic"]
    assert romantic[2530].caption.isascii()
    assert "," in romantic[2530].caption
    assert all(found(data))


def test_the_other_real_data_sets(shared):
    traits = read_data(shared / "personality_captions")
    assert (len(traits.styles), len(traits.rows), traits.splits) == (215, 14_997 - 21, ["val", "test"])
    senticap = read_data(shared / "senticap")
    assert (senticap.styles, len(senticap.rows)) == (["negative", "positive"], 8869)
    coco = read_data(shared / "everyday_photos")
    assert (len(coco.rows), coco.rows[0].image_id, all(found(coco))) == (185, 790, True)


def test_flickrstyle_with_flickr30k_names_and_kaggle_captions(tmp_path):
    files = {
        "humor/funny_train.txt": "one\x0c more\r\ntwo\r\n\r\n",
        "humor/train.p": pickle.dumps(["1_a.jpg", "2_b.jpg"], 0),
        "captions.txt": "image,caption\n2.jpg,plain\n3.jpg,other\n",
        "Images/1.jpg": "",
        "Images/2.jpg": "",
    }
    data = read_data(lay_out(tmp_path, files))
    expected = [("1_a.jpg", "one more", "humorous"), ("2_b.jpg", "two", "humorous"), ("2_b.jpg", "plain", "factual")]
    assert [row[:3] for row in data.rows] == expected
    assert found(data) == ["1.jpg", "2.jpg"]
    with pytest.raises(DataError, match=r"1 captions, but train\.p lists 2"):
        read_data(lay_out(tmp_path, {"humor/funny_train.txt": "one\n"}))


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_data_file_runs_code(tmp_path):
    trap = MakesAFolder(tmp_path / "ran")
    with pytest.raises(DataError, match="only plain names"):
        read_data(lay_out(tmp_path, {"humor/funny_train.txt": "one", "humor/train.p": pickle.dumps([trap])}))
    torch.save(trap, tmp_path / "tensor")
    np.save(tmp_path / "array.npy", np.array([trap]))
    for name in ("tensor", "array.npy"):
        with pytest.raises(DataError, match="not a plain array"):
            load_features([tmp_path / name])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["Flickr8k.token.txt", "captions.txt"])
@pytest.mark.parametrize(
    "content",
    [
        "a.jpg#0\tA dog, running .\n",
        'A title\n"a.jpg#0";"A dog, running ."\n;\n',
        'image,caption\na.jpg,"A dog, running ."\n',
    ],
)
def test_flickr8k_in_either_form_under_either_name(tmp_path, name, content):
    data = read_data(lay_out(tmp_path, {name: content, "Flicker8k_Dataset/a.jpg": "", "__MACOSX/a.jpg": ""}))
    assert ([row[:2] for row in data.rows], found(data)) == ([("a.jpg", "A dog, running .")], ["a.jpg"])


def test_imagefolder(tmp_path):
    files = {
        "train/metadata.jsonl": {"file_name": "a.jpg", "text": "one"},
        "dev/metadata.csv": "file_name,text\na.jpg,two\n",
    }
    rows = read_data(lay_out(tmp_path, files)).rows
    assert [(row.image, row.caption, row.split) for row in rows] == [
        ("dev/a.jpg", "two", "val"),
        ("train/a.jpg", "one", "train"),
    ]


def test_sidecars(tmp_path):
    files = {"dry/a.jpg": "", "dry/a.png": "", "dry/a.txt": "one\n", "dry/b.jpg": "", "dry/b.wry.caption": "two"}
    data = read_data(lay_out(tmp_path, files))
    assert [row[:3] for row in data.rows] == [
        ("dry/a.jpg", "one", "dry"),
        ("dry/a.png", "one", "dry"),
        ("dry/b.jpg", "two", "wry"),
    ]
    assert "share a sidecar" in data.notes[0]
    assert read_data(tmp_path, DataOptions(style="mine")).styles == ["mine", "wry"]


def test_sidecars_in_an_images_folder_and_one_without_its_photo(tmp_path):
    files = {"dry/images/a.jpg": "", "dry/images/a.txt": "one", "dry/images/a.2.txt": "of a photo that is gone"}
    data = read_data(lay_out(tmp_path, files))
    assert ([row[1:3] for row in data.rows], "a.2.txt" in data.notes[0]) == ([("one", "dry")], True)


def test_personality_captions(tmp_path):
    row = {"image_hash": "abcdef1", "personality": "Earnest", "comment": "one", "candidates": ["no"]}
    files = {"test.json": [row | {"additional_comments": ["two", "[TIMEOUT]"]}], "abc/def/abcdef1.jpg": ""}
    data = read_data(lay_out(tmp_path, files))
    assert [row[1:4] for row in data.rows] == [(text, "Earnest (Enthusiastic)", "test") for text in ("one", "two")]
    assert found(data) == ["abcdef1.jpg"]
    assert "Dropped 1" in data.notes[0]


def test_karpathy_and_the_3m_authors_variant(tmp_path):
    images = [
        {
            "filepath": "val2014",
            "filename": "a.jpg",
            "imgid": 0,
            "cocoid": 9,
            "split": "restval",
            "sentences": [{"raw": "x"}],
        },
        {"image_hash": "ab", "personality": "Shy", "split": "val", "sentences": ["y"]},
    ]
    rows = read_data(lay_out(tmp_path, {"d.json": {"images": images}}) / "d.json", DataOptions(style="plain")).rows
    assert rows == [("val2014/a.jpg", "x", "plain", "train", 9), ("ab.jpg", "y", "Shy", "val", "ab")]
    with pytest.raises(DataError, match="an entry lacks 'filename'"):
        read_data(lay_out(tmp_path, {"d.json": {"images": [{"sentences": []}]}}) / "d.json")


def test_text_alone(tmp_path):
    data = read_data(lay_out(tmp_path, {"s.txt": "[sighs] Oh, well.\n\nText, again.\n"}) / "s.txt")
    assert [row[:2] for row in data.rows] == [("", "[sighs] Oh, well."), ("", "Text, again.")]


def test_dense_captions_made_elsewhere(tmp_path):
    entry = {"img_name": "a.jpg", "captions": ["low", "a <UNK> dog", "a dog", "top"], "scores": [-1, 2, 1, 5]}
    lay_out(tmp_path, {"results.json": {"results": [entry]}})
    write_dense_captions(tmp_path / "part.json.gz", {"b": ["x", "x"]})
    assert read_dense_captions(tmp_path, {"in/a.jpg": None, "b.jpg": 5}) == {
        "in/a.jpg": ("top", "a dog", "low"),
        "b.jpg": ("x", "x"),
    }
    with pytest.raises(DataError, match=r"no dense captions for 1 photos: c\.jpg"):
        read_dense_captions(tmp_path, {"b.jpg": None, "c.jpg": None})
    (tmp_path / "ids.json").write_text('{"42": {"captions": ["a cup"]}}')
    assert read_dense_captions(tmp_path, {"COCO_000042.jpg": 42}) == {"COCO_000042.jpg": ("a cup",)}


def test_parlai_tensors_and_numpy_files_give_the_same_features(tmp_path):
    grid = torch.rand(1, 16, 7, 7)
    torch.save(grid, tmp_path / "one")
    np.save(tmp_path / "two.npy", grid.mean((0, 2, 3)).numpy())
    np.savez(tmp_path / "two.npz", feat=grid[0].permute(1, 2, 0).numpy())
    one, two = (load_features(FeatureFiles([tmp_path]).find([name])) for name in ("one", "two"))
    assert one.grid.shape == (49, 16)
    assert np.array_equal(one.grid, two.grid)
    assert np.allclose(one.pooled, two.pooled)


def test_a_folder_that_is_named_for_a_split_names_no_style(tmp_path):
    assert read_data(lay_out(tmp_path / "train", {"a.jpg": "", "a.txt": "A dog."})).styles == ["factual"]


def test_a_folder_is_read_from_its_one_gzipped_table(tmp_path):
    assert len(read_data(lay_out(tmp_path, {"c.csv.gz": gzip.compress(b"image,caption\na.jpg,A dog.\n")})).rows) == 1


def test_photos_of_two_folders_are_not_both_taken_for_one_file(tmp_path):
    table = "image,caption\ncats/1.jpg,A cat.\ndogs/1.jpg,A dog.\nold/2.jpg,A cow.\n2.jpg,The cow.\n"
    lay_out(tmp_path, {"1.jpg": "", "2.jpg": "", "c.csv": table})
    assert found(read_data(tmp_path / "c.csv")) == [None, None, "2.jpg", "2.jpg"]


def test_what_the_data_command_prints_reads_back(toy, tmp_path, run):
    (tmp_path / "rows.jsonl").write_text(run("data", toy.table, "--format", "jsonl").out)
    assert read_data(tmp_path / "rows.jsonl").fingerprint() == read_data(toy.table).fingerprint()
