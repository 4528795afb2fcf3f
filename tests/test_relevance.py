import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from official import messy_captions, official_tokens, use_official

import threem
from threem.errors import DownloadError, SetupError
from threem.metrics import install, java
from threem.metrics.meteor import meteor
from threem.metrics.overlap import cider_d
from threem.metrics.reward import Cider
from threem.metrics.spice import check_spice, spice


def needs_spice():
    try:
        check_spice()
    except SetupError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("case", ["coco_example", "personality_val"])
def test_the_recorded_official_scores(shared, case):
    folder = shared / "metrics" / case
    expected = json.loads((folder / "expected.json").read_text())
    with_meteor = case == "coco_example" and java.find_java(range(8, 100))
    scores = threem.score(
        folder / "results.json",
        folder / "references.json",
        metrics="bleu,rouge_l,cider" + ",meteor" * bool(with_meteor),
    )
    if not with_meteor:
        del expected["meteor"]
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_raw_text_against_pycocoevalcap(tmp_path, monkeypatch):
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge

    use_official(monkeypatch)
    chance, pool = random.Random(0), iter(messy_captions(3000, seed=1))
    truths = {at: [next(pool) for _ in range(chance.randint(1, 5))] for at in range(300)}
    results = {
        at: [chance.choice([texts[0], f"{texts[-1].upper()} {next(pool)}", next(pool)])] for at, texts in truths.items()
    }
    results[0] = [""]
    for name, captions in (("results", results), ("truths", truths)):
        rows = [{"image_id": at, "caption": text} for at, texts in captions.items() for text in texts]
        (tmp_path / name).write_text(json.dumps(rows if name == "results" else {"annotations": rows}))
    pair = official_tokens(truths), official_tokens(results)
    theirs = dict(zip(("bleu1", "bleu2", "bleu3", "bleu4"), Bleu(4).compute_score(*pair, verbose=0)[0], strict=True))
    theirs |= {
        key: kind().compute_score(*pair)[0] for key, kind in (("rouge_l", Rouge), ("cider", Cider), ("meteor", Meteor))
    }

    # The official METEOR crashes in this locale.
    for variable in ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"):
        monkeypatch.setenv(variable, "-Duser.language=de -Duser.country=DE")
    ours = threem.score(tmp_path / "results", tmp_path / "truths", metrics="bleu,rouge_l,cider,meteor")
    assert {key: ours[key] for key in theirs} == pytest.approx({key: 100 * v for key, v in theirs.items()}, abs=1e-6)


def test_three_bars_are_ordinary_text_to_meteor(monkeypatch):
    use_official(monkeypatch)
    result, rest = ["a", "dog", "runs"], ["two", "cats", "sleep"]
    measure = meteor([result] * 3, [[[*rest, *bars, *result]] for bars in (["|||"], ["|"] * 3)] + [[result]])
    barred, spaced, same = (measure.of([at]).value for at in range(3))
    assert barred == spaced < 50
    assert same == pytest.approx(100)


def test_spice_scores_scene_graphs():
    needs_spice()
    truth = [["a", "red", "dog"]]  # its graph is (dog) and (dog, red)
    measure = spice([["a", "red", "dog"], ["a", "blue", "dog"], ["a", "piano"], []], [truth] * 4)
    assert measure.lines[:, 0].tolist() == pytest.approx([1, 0.5, 0, 0])


@pytest.mark.skipif(not os.environ.get("THREEM_SLOW_TESTS"), reason="parses 6,000 sentences; set THREEM_SLOW_TESTS=1")
def test_spice_gives_the_published_figure(shared):
    needs_spice()
    folder = shared / "metrics" / "coco_example"
    assert (
        round(threem.score(folder / "results.json", folder / "references.json", metrics="spice")["spice"], 2) == 13.29
    )


def test_setup_does_nothing_the_second_time(run):
    needs_spice()
    assert run("setup", "meteor", "spice").err == "METEOR is set up already.\nSPICE is set up already.\n"


def test_setup_refuses_a_download_with_the_wrong_checksum(empty_cache, tmp_path, monkeypatch):
    maven = tmp_path / "mvn"
    maven.write_text("#!/bin/sh\necho tampered > stanford-corenlp-3.6.0.jar\n")
    maven.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(install, "find_java", lambda _: maven)
    with pytest.raises(DownloadError, match="wrong SHA-256"):
        install.set_up("spice")
    assert not list(empty_cache.rglob("*.jar"))


@given(
    st.lists(st.lists(st.lists(st.sampled_from("abcd"), max_size=7), min_size=2, max_size=4), min_size=2, max_size=5)
)
def test_the_training_reward_is_the_metric(photos):
    results, references = [each[0] for each in photos], [each[1:] for each in photos]
    reward = Cider(references)
    rewards = [reward.score(result, list(map(reward.weigh, truths))) for result, *truths in photos]
    assert rewards == pytest.approx(list(cider_d(results, references)))
