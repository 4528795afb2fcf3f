import csv
import json
import subprocess
import sys
from html.parser import HTMLParser

import pytest

import threem
from threem.errors import DataError, SetupError

TRUTHS = {1: "a dog runs on the grass", 2: "two cats sleep on a red sofa", 3: "a man rides his old bike"}
QUICK = "bleu,rouge_l,cider"


@pytest.fixture
def files(tmp_path):
    def write(results, truths=TRUTHS):
        pairs = results.items() if isinstance(results, dict) else results
        annotations = [{"image_id": key, "caption": text} for key, text in truths.items()]
        images = [{"id": key, "file_name": f"photo{key}.jpg"} for key in truths]
        (tmp_path / "results.json").write_text(json.dumps([{"image_id": key, "caption": text} for key, text in pairs]))
        (tmp_path / "truths.json").write_text(json.dumps({"images": images, "annotations": annotations}))
        return tmp_path / "results.json", tmp_path / "truths.json"

    return write


@pytest.mark.parametrize("gap", ["\r", "\n", "\x0c", "\u2028", "\x85"])
def test_a_line_break_in_a_caption_is_white_space(files, gap):
    scores = threem.score(*files(TRUTHS | {1: TRUTHS[1].replace(" ", gap)}), metrics=QUICK)
    assert (scores["bleu4"], scores["rouge_l"], scores["cider"]) == pytest.approx((100, 100, 1000))


def test_cider_of_one_photo_is_undefined_with_the_reason(files, run):
    result = run("score", *files({1: "a dog"}, {1: "a dog"}), "--metrics", QUICK, "--format=json")
    assert (result.status, result.json["cider"], result.json["rouge_l"]) == (0, None, 100)
    assert "undefined for one photo" in result.err


def test_an_empty_result_scores_nothing_and_an_empty_reference_is_refused(files):
    scores = threem.score(*files(TRUTHS | {1: "", 2: "..."}, TRUTHS | {2: "?"}), metrics=QUICK)
    assert (scores["rouge_l"], scores.overall.empty) == (pytest.approx(100 / 3), 2)
    with pytest.raises(DataError, match="empty reference for 1 photos: photo2"):
        threem.score(*files(TRUTHS, TRUTHS | {2: " "}), metrics=QUICK)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([(1, "x")], "no caption for 2 of 3 photos: photo2.jpg, photo3.jpg"),
        ([*TRUTHS.items(), ("2", "x")], "more than one caption for 1 of 3 photos: photo2.jpg"),
        ([*TRUTHS.items(), (9, "x")], "1 photos that .* lacks.*: 9"),
    ],
)
def test_results_that_do_not_match_are_counted_and_named(files, results, message):
    with pytest.raises(DataError, match=message):
        threem.score(*files(results), metrics=QUICK)


def test_results_match_by_path_as_caption_writes_it(files):
    results, truths = files({})
    lines = ({"image": f"/any/where/photo{key}.jpg", "style": "wry", "caption": TRUTHS[key]} for key in (3, 1, 2))
    results.write_text("\n".join(map(json.dumps, lines)))
    assert threem.score(results, truths, metrics="rouge_l").as_dict()["rouge_l"] == pytest.approx(100)


def test_the_same_captions_in_more_styles_change_no_overall_score_or_interval(files):
    results, truths = files({})

    def overall(styles):
        lines = ({"image_id": key, "style": s, "caption": TRUTHS[key][: 9 * key]} for key in TRUTHS for s in styles)
        results.write_text("\n".join(map(json.dumps, lines)))
        figures = threem.score(results, truths, metrics="rouge_l,cider,ppl").overall
        return [figures.photos, figures["cider"], figures["ppl"], *figures.intervals["rouge_l"]]

    assert overall("abcd") == pytest.approx(overall("a"))


def test_a_match_across_folders_is_pointed_out(tmp_path):
    for folder in ("cats", "dogs"):
        (tmp_path / f"{folder}.csv").write_text(f"image,caption\n{folder}/1.jpg,a pet\n")
    assert (
        "dogs/1.jpg as cats/1.jpg"
        in threem.score(tmp_path / "dogs.csv", tmp_path / "cats.csv", metrics="bleu").notes[0]
    )


def test_a_metric_that_is_not_set_up_is_an_error_only_if_named(files, run, empty_cache, monkeypatch):
    monkeypatch.setattr("threem.metrics.meteor.find_java", lambda _: None)
    result = run("score", *files(TRUTHS), "--format=json")
    assert (result.status, {"meteor", "spice"} & result.json.keys()) == (0, set())
    assert all(f"threem setup {name}" in result.err for name in ("meteor", "spice"))
    with pytest.raises(SetupError, match="threem setup spice"):
        threem.score(*files(TRUTHS), metrics="bleu,spice")


def test_scoring_needs_neither_pytorch_nor_java(files):
    command = [sys.executable, "-X", "importtime", "-m", "threem", "score", *files(TRUTHS), "--metrics", QUICK]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": ""})
    assert (done.returncode, "CIDEr-D" in done.stdout, " torch" in done.stderr) == (0, True, False)


def test_evaluate_equals_score_on_its_own_captions(toy, toy_model, tmp_path, run):
    flags = ["--metrics", f"{QUICK},cls,ppl", "--format=json", "--split=test"]
    evaluated = run(
        "evaluate", toy.table, "-m", toy_model, *toy.flags, *flags, "-o", tmp_path / "out", "--max-words=5"
    ).json
    assert evaluated["styles"] == run("score", tmp_path / "out", toy.table, *flags).json["styles"]
    assert {"bleu1", "bleu4", "rouge_l", "cider", "cls", "ppl", "unique_words"} < evaluated["styles"]["pirate"].keys()
    assert "|beam:5|strength:1|max_words:5" in evaluated["signature"]


def test_swapped_styles_show_in_cls_the_confusion_and_the_paired_test(toy, tmp_path, run):
    other = {"pirate": "butler", "butler": "pirate"}
    with (tmp_path / "swapped.csv").open("w", newline="") as file:
        rows = ((image, other[style], text) for (image, style), text in toy.truth.items())
        csv.writer(file).writerows([("image", "style", "caption"), *rows])
    flags = [toy.table, "--metrics=cider,cls,ppl", "--against", toy.table]
    pirate = run("score", tmp_path / "swapped.csv", *flags, "--format=json").json["styles"]["pirate"]
    assert (pirate["cls"], pirate["human"]["cls"], pirate["confusion"]) == (0, 100, {"butler": 100})
    assert pirate["ppl"] > 3 * pirate["human"]["ppl"]
    assert pirate["against"]["cider"]["difference"] < 0
    assert pirate["against"]["cider"]["p"] < 0.01
    assert "pirate CIDEr-D" in run("score", tmp_path / "swapped.csv", *flags).out


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_file_with_tables_curves_and_photos(toy, toy_model, tmp_path):
    threem.evaluate(toy.table, toy_model, metrics="cider,cls", report=tmp_path / "r.html", **toy.elsewhere)
    page = Page(tmp_path / "r.html")
    assert {"table", "polyline", "img"} <= page.tags
    assert all(source.startswith("data:image/jpeg") for source in page.sources)
    assert all(title in page.text for title in ("Confusion", "Best by", "Worst by", "At random", "Validation CIDEr-D"))


def test_captions_stay_text_in_the_report(files, tmp_path):
    hostile = '"><script>alert(1)</script><img src=x onerror=alert(1)> {{ 7*7 }}'
    threem.score(*files(TRUTHS | {1: hostile}, TRUTHS | {2: hostile}), metrics=QUICK, report=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert ("script" in page.tags, page.sources, hostile in page.text) == (False, [], True)


@pytest.mark.parametrize("saved_as", ["utf-8", "koi8-r"])
def test_a_named_encoding_serves_the_results_too_unless_they_are_utf8(tmp_path, saved_as):
    table = "image,caption\na.jpg,собака бежит\nb.jpg,кошка спит\n"
    (tmp_path / "references.csv").write_text(table, encoding="koi8-r")
    (tmp_path / "results.csv").write_text(table, encoding=saved_as)
    scores = threem.score(tmp_path / "results.csv", tmp_path / "references.csv", metrics="rouge_l", encoding="koi8-r")
    assert scores["rouge_l"] == pytest.approx(100)
