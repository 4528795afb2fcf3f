"""These run the real pretrained networks, which download once."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from tiny_base import make_base

from threem.errors import ConfigError, DownloadError, PhotoError
from threem.features.extractor import Extractor
from threem.models.vlm import network as vlm
from threem.photos.loading import load_photo
from threem.presets import make_config
from threem.pretrained import hub, smolvlm
from threem.pretrained.llama import DecodeCache
from threem.pretrained.timm_backbone import as_maps
from threem.runtime import Runtime

CAT = Path(__file__).parents[1] / "src/threem/samples/cat.jpg"
FP32 = Runtime.choose("cpu", "fp32")


@pytest.fixture(scope="module")
def extractor():
    return Extractor(make_config(), FP32)


def test_a_photo_gives_a_grid_and_five_true_dense_captions(extractor, tmp_path):
    features, broken = extractor.extract([CAT, b"no photo"])
    assert isinstance(broken, PhotoError)
    assert (features.pooled.shape, features.grid.shape, len(features.dense)) == ((2048,), (49, 2048), 5)
    assert np.allclose(features.grid.astype(float).mean(0), features.pooled, atol=0.01)
    assert sum("cat" in caption for caption in features.dense) >= 3
    assert len(set(features.dense)) > 1

    fresh = Extractor(make_config(), FP32)
    [again] = fresh.extract([shutil.copy(CAT, tmp_path / "renamed.jpg")])
    assert again.dense == features.dense
    assert not {"_tower", "_describer", "_backbone"} & set(vars(fresh))  # it all came from the cache
    [tokens] = Extractor(make_config(settings={"backbone": "describer"}), FP32).extract([CAT])
    assert (tokens.grid.shape, tokens.dense) == ((64, 576), features.dense)


@pytest.mark.parametrize("size", ["real", "tiny"])
def test_our_smolvlm_equals_the_one_in_transformers(size, tmp_path):
    from transformers import AutoModelForImageTextToText

    base = smolvlm.SmolVLM(make_config().features.describer if size == "real" else str(make_base(tmp_path)), None)
    stock = AutoModelForImageTextToText.from_pretrained(base.folder, dtype="float32")
    tower, language = base.tower(FP32), FP32.freeze_and_pack(base.language(FP32))
    image = load_photo(CAT).resize((tower.side, tower.side), Image.Resampling.LANCZOS)
    tokens = torch.from_numpy(smolvlm.see(tower, [image], FP32)).float()
    before, after = base.ids(vlm.BEFORE_PHOTO), base.ids(f"{vlm.AFTER_PHOTO} A cat")
    ids = torch.tensor([before + base.ids("<image>") * tokens.shape[1] + after])
    pixels = torch.tensor(np.asarray(image)).permute(2, 0, 1)[None, None] / 127.5 - 1
    with torch.no_grad():
        expected = stock(input_ids=ids, pixel_values=pixels).logits[0, -len(after) :]
        prefix = language.prefill(torch.cat([language.embed(before)[None], tokens], 1))
        hidden, _ = DecodeCache(language, prefix, torch.tensor([0])).extend(language.embed(after)[None])
        torch.testing.assert_close(language.head(hidden[0]), expected, atol=0.03, rtol=0)  # the tokens are kept in fp16


def test_the_backbone_and_its_preprocessing_recognise_a_cat(extractor):
    [features] = Extractor(make_config(settings={"use_text": False}), FP32).extract([CAT])
    logits = extractor._backbone.network.get_classifier()(torch.from_numpy(features.pooled).float())
    assert 281 <= logits.argmax() <= 285  # ImageNet's house cats


def test_new_content_at_the_same_path_gives_new_features(tmp_path):
    extractor, grids = Extractor(make_config(settings={"use_text": False}), FP32), []
    for colour in ("red", "blue"):
        Image.new("RGB", (32, 32), colour).save(tmp_path / "photo.png")
        grids.append(extractor.extract([tmp_path / "photo.png"])[0].grid)
    assert not np.array_equal(*grids)


@pytest.mark.parametrize(
    "name", ["resnext50_32x4d", "vit_tiny_patch16_224", "swin_tiny_patch4_window7_224", "levit_128s"]
)
def test_each_family_of_timm_networks_gives_a_grid(name):
    with torch.device("meta"):
        network = timm.create_model(name).eval()
        maps = as_maps(network.forward_features(torch.zeros(2, 3, 224, 224)), network)
    assert maps.shape[:2] == (2, network.num_features)
    assert maps.shape[2] == maps.shape[3] > 1


def test_an_unknown_backbone_gets_a_suggestion():
    with pytest.raises(ConfigError, match=r"resnet50\.a1_in1k"):
        Extractor(make_config(settings={"backbone": "resnet5O.a1_in1k"}), FP32)


def test_the_size_is_said_before_a_download_and_nothing_after(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with caplog.at_level(logging.INFO, "threem"):
        folder = hub.fetch("timm/resnet18.a1_in1k", ["model.safetensors"])
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        assert hub.fetch("timm/resnet18.a1_in1k", ["model.safetensors"], folder.name) == folder
    said = [record.message for record in caplog.records if record.name.startswith("threem")]
    assert said == ["Downloading timm/resnet18.a1_in1k (47 MB). This happens once."]
    with pytest.raises(DownloadError, match=r"resnet50\.a1_in1k is not on this machine"):
        hub.fetch("timm/resnet50.a1_in1k", ["model.safetensors"])


@pytest.mark.parametrize("name", ["crossvit_tiny_240", "coat_tiny", "pit_ti_224"])
def test_a_network_that_ends_in_no_grid_is_refused(name):
    network = timm.create_model(name).eval()
    with torch.no_grad(), pytest.raises(ConfigError, match="no single grid"):
        as_maps(network.forward_features(torch.zeros(1, *network.pretrained_cfg["input_size"])), network)
