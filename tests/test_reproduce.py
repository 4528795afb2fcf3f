import json
import random
import re

import numpy as np
import pytest
from toy import ANIMALS, COLOURS, TINY, WITH_FACTUAL, make_toy, set_flags

import threem
from threem.config import setting_names
from threem.data import read_data
from threem.errors import ConfigError, InputError
from threem.experiments import reproduce
from threem.experiments.claims import claims
from threem.experiments.runs import RUNS
from threem.experiments.shuffling import choose_donors
from threem.metrics.variety import fewer_words_p
from threem.runtime import Runtime

METRICS = "bleu,rouge_l,cider,cls,ppl"


def make_personalities(folder):
    """ParlAI's layout. The colour is in the features, the animal in the dense captions, and a word in the trait."""
    toy, rng = make_toy(folder, photos=12), random.Random(0)
    dense = json.loads((folder / "dense.json").read_text())
    for split, each in (("train", 12), ("val", 1), ("test", 1)):
        rows = []
        for trait in range(215):
            for turn in range(each):
                like, name = rng.randrange(12), f"{split[:2]}{trait:03}{turn:x}"
                for suffix in ("npy", "npz"):
                    (folder / "features" / f"{name}.{suffix}").hardlink_to(folder / "features" / f"p{like}.{suffix}")
                dense[name] = dense[f"p{like}"]
                comment = f"mood{trait} {list(COLOURS)[like % 4]} {ANIMALS[like % 3]} here"
                rows.append({"image_hash": name, "personality": f"Trait {trait}", "comment": comment})
                if split == "test":
                    rows[-1]["additional_comments"] = [f"{comment} {word}" for word in ("now", "too", "again", "still")]
        (folder / f"{split}.json").write_text(json.dumps(rows))
    (folder / "dense.json").write_text(json.dumps(dense))
    toy.table.unlink()
    return toy


def test_the_whole_path_on_personality_captions_layout(tmp_path, run):
    toy = make_personalities(tmp_path / "data")
    settings = TINY | {"epochs": 10, "style_size": 48, "batch_size": 64, "learning_rate": 0.01, "validation_photos": 50}
    chosen = [f"--run={name}" for name in ("3m", "3m-no-style", "3m-no-text", "3m-no-visual")]
    result = run(
        "reproduce",
        toy.folder,
        "-o",
        tmp_path / "out",
        *toy.flags,
        *set_flags(settings),
        *chosen,
        "--metrics",
        "bleu,rouge_l,cider",
    )
    assert result.status == 0
    scores = json.loads((tmp_path / "out" / "scores.json").read_text())
    assert {len(styles) for styles in scores.values()} == {215}
    assert np.mean([figures["bleu1"] for figures in scores["3m"].values()]) > 95
    tables = (tmp_path / "out" / "tables.md").read_text()
    assert all(part in tables for part in ("Table 1", "Table 2", "ParlAI"))
    verdicts = re.findall(r"Verdict: ([\w ]+)", tables)
    assert [verdicts[at] for at in (0, 1, 3, 4, 5)] == ["holds", "holds", "holds", "untested", "untested"]


def test_every_lstm_run_is_made_once_and_an_interrupted_folder_goes_on(tmp_path, monkeypatch):
    toy, output = make_toy(tmp_path / "data", photos=40, voices=WITH_FACTUAL), tmp_path / "out"
    options = {"settings": TINY | {"epochs": 1, "style_epochs": 1, "min_steps": 2}, "metrics": METRICS, **toy.elsewhere}
    assert list(threem.reproduce(toy.table, output, runs="3m-scst", **options).scores) == ["3m-scst"]
    trained, train = [], reproduce.train
    monkeypatch.setattr(
        reproduce, "train", lambda *given, **named: trained.append(given[1].name) or train(*given, **named)
    )
    scores = threem.reproduce(toy.table, output, **options).scores
    assert list(scores) == [name for name in RUNS if name != "vlm"]
    assert trained == [name for name in scores if name != "3m-scst"]
    for name, styles in scores.items():
        again = threem.score(output / f"{name}.jsonl", toy.table, metrics=METRICS).styles
        assert {style: each["cider"] for style, each in styles.items()} == {
            s: each["cider"] for s, each in again.items()
        }
    assert "MemCap" in (output / "style-relevance.svg").read_text()
    assert "untested" not in (output / "tables.md").read_text()

    trained.clear()
    threem.reproduce(toy.table, output, **options)
    threem.reproduce(toy.table, output, overwrite=True, **options)
    assert not trained
    slower = options | {"settings": options["settings"] | {"self_critical_rate": 1e-5}}
    threem.reproduce(toy.table, output, runs="3m-scst", overwrite=True, **slower)
    assert trained == ["3m-scst"]
    with pytest.raises(InputError, match="other settings"):
        threem.reproduce(toy.table, output, **options | {"settings": {"epochs": 2}})
    with pytest.raises(ConfigError, match="Did you mean mscap"):
        threem.reproduce(toy.table, output, runs="ms-cap")
    toy.table.write_text(toy.table.read_text().replace("Ahoy", "Avast"))
    with pytest.raises(InputError, match="other data"):
        threem.reproduce(toy.table, output, **options)


def test_runs_that_are_made_at_the_same_time_in_one_folder_are_all_kept(toy, tmp_path, monkeypatch):
    options, train = {"settings": TINY | {"epochs": 1}, "metrics": "cider", **toy.elsewhere}, reproduce.train

    def meanwhile(*given, **named):
        monkeypatch.undo()
        threem.reproduce(toy.table, tmp_path, runs="3m-no-text", **options)
        return train(*given, **named)

    monkeypatch.setattr(reproduce, "train", meanwhile)
    assert list(threem.reproduce(toy.table, tmp_path, runs="3m", **options).scores) == ["3m", "3m-no-text"]


def test_self_critical_epochs_reach_only_the_runs_that_are_marked_for_them():
    longer = {
        name for name, run in RUNS.items() if run.settings({"self_critical_epochs": 5}).get("self_critical_epochs")
    }
    assert longer == {"3m-scst", "updown-scst", "memcap"}


@pytest.mark.parametrize(
    ("rouge", "cider", "verdict"),
    [
        ((-2, 0.01), (-5, 0.01), "holds"),
        ((-2, 0.2), (-5, 0.01), "too close to call"),
        ((2, 0.01), (-5, 0.01), "does not hold"),
    ],
)
def test_a_verdict_follows_its_worst_test(rouge, cider, verdict):
    tests = {
        key: {"difference": d, "interval": [d - 1, d + 1], "p": p}
        for key, (d, p) in (("rouge_l", rouge), ("cider", cider))
    }
    results = {"3m": {}, "updown-scst": {"styles": {"factual": {"against": tests}}}}
    assert claims(results, {})[4].verdict() == verdict
    assert claims(results, {}, one_tower=True)[4].verdict() == "untested"


def test_a_loss_in_one_style_is_not_pooled_away_and_a_seeds_luck_decides_nothing():
    def against(difference, **more):
        test = {"difference": difference, "interval": [difference - 1, difference + 1], "p": 0.006, **more}
        return {"against": {"cider": test}}

    lucky = against(-4, with_seeds={"interval": [-9, 1], "p": 0.2})
    rival = {"styles": {"factual": against(-4), "humorous": against(4), "romantic": lucky}, "overall": against(-2)}
    claim = claims({"3m": {}, "3m-no-text": rival}, {})[0]
    assert [claim.verdict(style) for style in rival["styles"]] == ["holds", "does not hold", "too close to call"]
    assert claim.verdict() == "does not hold"


def test_seeds_give_a_file_each_and_their_mean_and_another_photos_text_is_no_help(toy, tmp_path, run):
    """The toy's animal is in its dense captions alone."""
    flags = [toy.table, "-o", tmp_path, *toy.flags, *set_flags(TINY), "--metrics", "bleu,cider"]
    flags += ["--run", "3m", "--run", "3m-shuffled-text"]
    assert run("reproduce", *flags, "--seeds", 0).status == 2
    assert run("reproduce", *flags, "--seeds", 1).status == 0
    again = run("reproduce", *flags, "--seeds", 2)
    assert (again.status, "3m.0: training" in again.err) == (0, False)

    scores = json.loads((tmp_path / "scores.json").read_text())
    for name, styles in scores.items():
        apart = [threem.score(tmp_path / f"{name}.{seed}.jsonl", toy.table, metrics="cider") for seed in (0, 1)]
        for style, figures in styles.items():
            values = [each.styles[style]["cider"] for each in apart]
            assert figures["seeds"]["cider"] == pytest.approx(values)
            assert figures["cider"] == pytest.approx(np.mean(values))
    assert all(own["bleu4"] > scores["3m-shuffled-text"][style]["bleu4"] + 10 for style, own in scores["3m"].items())
    assert (tmp_path / "3m.0.jsonl").read_text() != (tmp_path / "3m.1.jsonl").read_text()
    tables = (tmp_path / "tables.md").read_text()
    assert all(part in tables for part in (" ± ", "; with seeds [", "Control"))

    made = json.loads((tmp_path / "runs.json").read_text())["runs"]["3m-shuffled-text.1"]
    assert made["precision"] == Runtime.choose().precision
    assert (list(made["settings"]), made["settings"]["training.seed"]) == (setting_names(), 1)


def test_shuffled_text_comes_from_another_photo_of_the_same_split():
    splits = {f"{number}.jpg": ("train", "val", "test")[number % 3] for number in range(30)}
    donors = choose_donors(splits, 0)
    assert sorted(donors) == sorted(donors.values()) == sorted(splits)
    assert all(image != donor and splits[image] == splits[donor] for image, donor in donors.items())
    assert donors != choose_donors(splits, 1)


def test_the_test_of_unique_words_tells_a_narrow_system_from_a_like_one():
    def photos(words, seed):
        return [set(map(str, row)) for row in np.random.default_rng(seed).integers(words, size=(200, 3))]

    assert fewer_words_p(photos(50, 0), photos(500, 1)) < 0.01 < fewer_words_p(photos(500, 0), photos(500, 1))


def test_data_with_no_styles_and_a_test_photo_that_cannot_be_read_still_gets_its_tables(base, tmp_path, run):
    toy = make_toy(tmp_path / "data", voices={"factual": WITH_FACTUAL["factual"]})
    rows = read_data(toy.table).rows
    toy.table.write_text("image,caption\n" + "".join(f"{row.image},{row.caption}\n" for row in rows))
    [lost, *others] = dict.fromkeys(row.image for row in rows if row.split == "test")
    (toy.folder / lost).write_text("no photo")
    flags = set_flags(TINY | {"epochs": 1, "describer": base, "backbone": "describer"})
    flags += ["--run", "3m", "--run", "3m-shuffled-text"]
    result = run("reproduce", toy.table, "-o", tmp_path / "out", "--metrics", "cider", *flags)
    assert (result.status, lost in result.err) == (3, True)
    assert json.loads((tmp_path / "out" / "scores.json").read_text())["3m"]["factual"]["photos"] == len(others)
    assert "stylenet" not in reproduce._choose([], read_data(toy.table), False)
