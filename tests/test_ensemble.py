import pytest
from toy import TINY, WITH_FACTUAL, make_toy

import threem
from threem.decoding.consensus import agreement
from threem.errors import ConfigError, ModelError
from threem.request import Request
from threem.writers.base import Draft
from threem.writers.sources import find_source


@pytest.fixture(scope="module")
def pair(base, tmp_path_factory):
    """The toy data, and the name of an ensemble of two models of it."""
    folder = tmp_path_factory.mktemp("ensemble")
    toy = make_toy(folder / "data", photos=40, voices=WITH_FACTUAL)
    settings = TINY | {"describer": base, "backbone": "describer", "use_text": False}
    runs = [threem.train(toy.table, folder / f"m{seed}", epochs=6, seed=seed, settings=settings) for seed in (0, 1)]
    return toy, "+".join(str(run.path) for run in runs)


def test_agreement_is_the_mean_f1_of_content_words():
    voters = ["A dog runs on the grass.", "The dog sleeps."]
    assert agreement(["a Dog runs", "On the.", "A cat."], voters) == pytest.approx([(4 / 5 + 2 / 4) / 2, 0, 0])


def test_an_ensemble_captions_in_each_style_and_skips_a_bad_photo(pair, run, tmp_path):
    toy, name = pair
    (tmp_path / "bad.jpg").write_text("no photo")
    result = run("caption", toy.folder / "p0.jpg", tmp_path / "bad.jpg", "-m", name, "--format", "jsonl", "-n", 2)
    assert (result.status, "bad.jpg" in result.err) == (3, True)
    assert len({line["caption"] for line in result.lines}) == 6
    openings = {line["style"]: line["caption"].split()[0] for line in result.lines[::2]}
    assert openings == {style: form.split()[0] for style, form in WITH_FACTUAL.items()}
    assert "ensemble of 2" in run("info", "-m", name).out
    scores = threem.evaluate(toy.table, name, metrics="cider")
    assert all(part in scores.signature for part in ("split:test", "ensemble:2"))


def test_the_most_agreed_caption_wins_among_those_that_have_the_style(pair, monkeypatch):
    toy, name = pair
    writer = find_source(name).load()
    plain, lone, agreed = "A red dog is standing here.", "Ahoy, a blue cat on deck!", "Ahoy, a red dog on deck!"
    for member, texts in zip(writer._members, ([plain, plain], [lone, agreed]), strict=True):
        drafts = [Draft(text, -1.0, True) for text in texts]
        monkeypatch.setattr(member, "draft", lambda requests, _, drafts=drafts: [drafts] * len(requests))

    def ranked(strength):
        [captions] = writer.write([Request(toy.folder / "p0.jpg", "pirate")], writer.decoding(n=3, strength=strength))
        return [caption.text for caption in captions]

    assert ranked(1) == [agreed, lone, plain]
    assert ranked(0) == [plain, agreed, lone]


def test_what_an_ensemble_cannot_do_is_refused(pair, toy_model, tmp_path):
    toy, name = pair
    with pytest.raises(ConfigError, match="cannot sample"):
        threem.Captioner.load(name).caption(toy.folder / "p0.jpg", sample=True)
    with pytest.raises(ConfigError, match="cannot join"):
        find_source("flickrstyle-3m+everyday")
    with pytest.raises(ConfigError, match="no style in common"):
        find_source(f"flickrstyle-3m+{toy_model}")
    with pytest.raises(ModelError, match="two names"):
        find_source("flickrstyle-3m+")
    (tmp_path / "a+b").symlink_to(toy_model)
    assert find_source(str(tmp_path / "a+b")).manifest
