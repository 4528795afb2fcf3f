"""The paper's six claims, each as paired tests between 3M and its rivals."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from threem.evaluation.records import LABELS
from threem.experiments.runs import MAIN, RUNS
from threem.metrics.ptb import tokenise
from threem.metrics.variety import fewer_words_p
from threem.text.styles import FACTUAL

LEVEL = 0.05
HIGH_CLS = 70
RELEVANCE = ("bleu1", "bleu4", "rouge_l", "cider", "spice")

Results = Mapping[str, Mapping[str, Any]]  # each run's scores, as `threem score --against` gives them


class Test(NamedTuple):
    what: str
    evidence: str
    outcome: int | None  # 1: for the claim, -1: against it, 0: neither, None: its metric is lacking


@dataclass(frozen=True)
class Claim:
    text: str
    tests: list[Test]  # none where a run is lacking

    @property
    def verdict(self) -> str:
        worst = min((test.outcome for test in self.tests if test.outcome is not None), default=None)
        return {1: "holds", 0: "too close to call", -1: "does not hold", None: "not tested"}[worst]


def claims(folder: Path, results: Results) -> list[Claim]:
    def ahead(rivals: tuple[str, ...], keys: tuple[str, ...]) -> list[Test]:
        if not {MAIN, *rivals} <= set(results):
            return []
        return [test for rival in rivals for test in _ahead(results[rival]["overall"], RUNS[rival].label, keys)]

    ablations = ("3m-no-style", "3m-no-text", "3m-no-visual")
    return [
        Claim("3M beats an UpDown trained the same way, on every metric.", ahead(("3m-no-text",), RELEVANCE)),
        Claim("Without the style component, every metric drops.", ahead(("3m-no-style",), RELEVANCE)),
        Claim("With text features alone, it uses few unique words.", list(_few_words(folder, results))),
        Claim(
            "The full model has the best ROUGE-L, CIDEr and SPICE of the ablations.", ahead(ablations, RELEVANCE[2:])
        ),
        Claim("It beats a self-critical UpDown on ROUGE-L and CIDEr.", ahead(("updown-scst",), ("rouge_l", "cider"))),
        Claim(
            "On FlickrStyle it beats MSCap and MemCap on BLEU, CIDEr, METEOR and ppl, with a high cls, and is close "
            "to SF-LSTM.",
            list(_on_flickrstyle(results)),
        ),
    ]


def _ahead(rival: Mapping[str, Any], label: str, keys: tuple[str, ...]) -> Iterator[Test]:
    """A rival's scores hold its difference from 3M, so the signs turn round."""
    for key in keys:
        if test := rival.get("against", {}).get(key):
            lead = -test["difference"]
            low, high = test["interval"]
            better = (lead < 0) if key == "ppl" else (lead > 0)
            evidence = f"{lead:+.1f} [{-high:+.1f}, {-low:+.1f}], p = {test['p']:.3f}"
            yield Test(f"{LABELS[key]}, less that of {label}", evidence, (test["p"] < LEVEL) * (1 if better else -1))
        else:
            yield Test(f"{LABELS[key]}, less that of {label}", "not computed", None)


def _few_words(folder: Path, results: Results) -> Iterator[Test]:
    def words(run: str) -> list[set[str]]:
        photos = defaultdict[str, set[str]](set)
        for line in map(json.loads, (folder / f"{run}.jsonl").read_text().splitlines()):
            photos[line["image"]].update(tokenise(line["caption"]))
        return [photos[image] for image in sorted(photos)]

    rivals = ("3m-no-text", MAIN)
    for rival in rivals if {"3m-no-visual", *rivals} <= set(results) else ():
        own, theirs = (results[run]["overall"]["unique_words"] for run in ("3m-no-visual", rival))
        p = fewer_words_p(words("3m-no-visual"), words(rival))
        what = f"unique words with text alone, and of {RUNS[rival].label}"
        yield Test(what, f"{own} and {theirs}, p = {p:.3f}", (p < LEVEL) * (1 if own < theirs else -1))


def _on_flickrstyle(results: Results) -> Iterator[Test]:
    ready = {MAIN, "mscap", "memcap", "sf-lstm"} <= set(results)
    for style, own in results[MAIN]["styles"].items() if ready else ():
        if style == FACTUAL:
            continue
        for rival in ("mscap", "memcap"):
            keys = ("bleu1", "bleu3", "cider", "meteor", "ppl")
            yield from _ahead(results[rival]["styles"][style], f"{RUNS[rival].label} ({style})", keys)
        if own.get("cls") is not None:
            low, high = own["intervals"]["cls"]
            evidence = f"{own['cls']:.1f} [{low:.1f}, {high:.1f}]"
            yield Test(f"cls is at least {HIGH_CLS} ({style})", evidence, (low >= HIGH_CLS) - (high < HIGH_CLS))
        for test in _ahead(results["sf-lstm"]["styles"][style], f"SF-LSTM ({style}), is not below 0", ("cider",)):
            yield test._replace(outcome=1) if test.outcome == 0 else test
