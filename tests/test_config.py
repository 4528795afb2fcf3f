import re
from pathlib import Path

import pytest

from threem.config import setting_names
from threem.errors import ConfigError
from threem.presets import make_config


def test_flags_lie_over_the_file_and_the_file_over_the_preset(tmp_path):
    file = tmp_path / "run.toml"
    file.write_text("[model]\nhidden_size = 10\nword_size = 20\n")
    config = make_config(preset="paper", file=file, settings={"word_size": "30", "text.max_words": "none"})
    assert (config.model.attention_size, config.model.hidden_size, config.model.word_size) == (512, 10, 30)
    assert config.text.max_words is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"model.hiden_size": 1}}, "Did you mean model.hidden_size"),
        ({"settings": {"seed": 1}}, "training.seed or decoding.seed"),
        ({"settings": {"dropout": "2"}}, "model.dropout: .*less than 1"),
        ({"settings": {"learning_rate": "nan"}}, "finite"),
        ({"settings": {"use_text": "false", "use_visual": "false"}}, "cannot both be off"),
        ({"preset": "papr"}, "Did you mean paper"),
        ({"arch": "4m"}, "Unknown architecture"),
        ({"file": "nowhere.toml"}, "nowhere.toml"),
    ],
)
def test_a_wrong_setting_is_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        make_config(**arguments)


def test_the_docs_name_every_setting():
    documented = set(re.findall(r"`([\w.]+)`", (Path(__file__).parents[1] / "docs" / "training.md").read_text()))
    assert not set(setting_names()) - documented


def test_the_authors_preset_has_their_settings_and_paper_stays_as_it_was_released():
    paper, authors = (make_config(preset=name).flat() for name in ("paper", "authors"))
    keys = ("model.feature_size", "model.cell_fusion", "decoding.block_trigrams", "training.frequency_bias")
    assert [paper[key] for key in keys] == [1024, "mean", True, True]
    assert [authors[key] for key in keys] == [2048, "sum", False, False]
    assert authors["model.hidden_size"] == 2048
