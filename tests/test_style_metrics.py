import json
import random

import pytest

import threem
from threem.data import read_data
from threem.metrics.fluency import START, TrigramModel, perplexity
from threem.metrics.variety import variety


def sentences(count, seed):
    """Zipf's law with some memory, so that every order has n-grams seen once, twice, three and four times."""
    chance, made = random.Random(seed), []
    for _ in range(count):
        ranks = [0]
        for _ in range(1 + int(chance.random() * 12)):
            ranks.append(int(2000 ** chance.random() ** 1.5) + ranks[-1] % 3)
        made.append([f"w{rank}" for rank in ranks[1:]])
    return made


def test_perplexity_equals_kenlms():
    """The figure is from `lmplz -o 3` and `query` ("excluding OOVs") of KenLM 0.3.0, on these same sentences."""
    model = TrigramModel(sentences(2000, seed=0))
    assert perplexity([model.nll(one) for one in sentences(200, seed=1)]).value == pytest.approx(118.320643, rel=1e-5)


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize("context", [(START,), (START, "w1"), ("w1", "w2"), ("never", "w2"), ("w1", "never")])
def test_probabilities_sum_to_one(size, context):
    model = TrigramModel(sentences(size, seed=0))
    assert sum(model.probability(context, word) for word in [*model.words, "unknown"]) == pytest.approx(1)


def test_the_end_counts_and_unknown_words_do_not():
    assert TrigramModel([["a", "dog"]]).nll(["a", "heron", "dog"])[1] == 3


def test_variety():
    captions = [["a", "b", "c", "d"]] * 3 + [["z", "b", "c", "d"]] + [[word] for word in "efghij"]
    assert variety(captions) == {"unique_words": 11, "distinct": 80, "top_endings": 80}


def own_test_captions(folder, file):
    firsts = {(row.image, row.style): row for row in reversed(read_data(folder).rows) if row.split == "test"}
    file.write_text(
        "\n".join(json.dumps({"image": r.image, "style": r.style, "caption": r.caption}) for r in firsts.values())
    )
    return file


def test_people_reach_the_known_cls_on_flickrstyle(shared, tmp_path):
    data = shared / "flickrstyle"
    styles = threem.score(own_test_captions(data, tmp_path / "r"), data, metrics="cls").styles
    assert (styles["humorous"]["cls"], styles["romantic"]["cls"]) == pytest.approx((79, 84), abs=1)
    assert all(next(iter(figures.confusion)) == name for name, figures in styles.items())
    assert styles["romantic"]["cls"] == styles["romantic"].human["cls"]


def test_the_215_traits_are_judged_better_than_chance(shared, tmp_path, run):
    data = shared / "personality_captions"
    scores = run("score", own_test_captions(data, tmp_path / "r"), data, "--metrics=cls,ppl", "--format=json").json
    assert (len(scores["styles"]), "fit:val" in scores["signature"]) == (215, True)
    recognised = [figures["confusion"].get(name, 0) for name, figures in scores["styles"].items()]
    assert sum(recognised) / 215 > 5 * 100 / 215
    assert scores["overall"]["cls"] > 55
