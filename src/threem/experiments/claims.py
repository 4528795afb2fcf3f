"""The paper's six claims, each as paired tests between 3M and its rivals."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from threem.data import Dataset
from threem.evaluation.records import LABELS
from threem.evaluation.tables import FEW_STYLES, OVERALL
from threem.experiments.runs import MAIN, RUNS
from threem.metrics.ptb import tokenise
from threem.metrics.variety import fewer_words_p
from threem.text.styles import FACTUAL

LEVEL = 0.05
HIGH_CLS = 70
RELEVANCE = ("bleu1", "bleu4", "rouge_l", "cider", "spice")
ONE_TOWER = "One vision tower feeds both branches, so the dense captions have nothing to add."

Results = Mapping[str, Mapping[str, Any]]  # each run's scores, as `threem score --against` gives them


class Test(NamedTuple):
    style: str
    what: str
    evidence: str
    outcome: int | None  # 1: for the claim, -1: against it, 0: neither, None: its metric is lacking


@dataclass(frozen=True)
class Claim:
    label: str
    text: str
    tests: list[Test]  # none where a run is lacking
    obstacle: str | None = None  # why these runs cannot test it, whatever they show

    def verdict(self, style: str | None = None) -> str:
        """In one style, or in all: the worst test decides."""
        outcomes = [test.outcome for test in self.tests if style in (None, test.style) and test.outcome is not None]
        if self.obstacle or not outcomes:
            return "untested"
        return {1: "holds", 0: "too close to call", -1: "does not hold"}[min(outcomes)]


def parts_of(result: Mapping[str, Any]) -> dict[str, Any]:
    """A few styles stand apart, since pooling can hide a loss in one. Many have too few photos each for that."""
    styles = result["styles"]
    if len(styles) > FEW_STYLES:
        return {OVERALL: result["overall"]}
    return {style: styles[style] for style in sorted(styles, key=lambda name: name == FACTUAL)}


def claims(results: Results, captions: Mapping[str, Dataset], *, one_tower: bool = False) -> list[Claim]:
    """The paper's six, and then our control."""

    def ahead(rivals: tuple[str, ...], keys: tuple[str, ...]) -> list[Test]:
        if not {MAIN, *rivals} <= set(results):
            return []
        return [
            test
            for rival in rivals
            for style, figures in parts_of(results[rival]).items()
            for test in _ahead(style, figures, RUNS[rival].label, keys)
        ]

    ablations = ("3m-no-style", "3m-no-text", "3m-no-visual")
    obstacle = ONE_TOWER if one_tower else None
    rows = [
        ("3M beats an UpDown trained the same way, on every metric.", ahead(("3m-no-text",), RELEVANCE), obstacle),
        ("Without the style component, every metric drops.", ahead(("3m-no-style",), RELEVANCE), None),
        ("With text features alone, it uses few unique words.", list(_few_words(results, captions)), None),
        (
            "The full model has the best ROUGE-L, CIDEr and SPICE of the ablations.",
            ahead(ablations, RELEVANCE[2:]),
            obstacle,
        ),
        (
            "It beats a self-critical UpDown on ROUGE-L and CIDEr.",
            ahead(("updown-scst",), ("rouge_l", "cider")),
            obstacle,
        ),
        (
            "On FlickrStyle it beats MSCap and MemCap on BLEU, CIDEr, METEOR and ppl, with a high cls, and is close "
            "to SF-LSTM.",
            list(_on_flickrstyle(results)),
            None,
        ),
    ]
    found = [Claim(str(number), *row) for number, row in enumerate(rows, 1)]
    if control := ahead(("3m-shuffled-text",), ("cider",)):
        found.append(Claim("Control", "3M does better with a photo's own dense captions than with another's.", control))
    return found


def _ahead(style: str, rival: Mapping[str, Any], label: str, keys: tuple[str, ...]) -> Iterator[Test]:
    """A rival's scores hold its difference from 3M, so the signs turn round."""
    for key in keys:
        what = f"{LABELS[key]}, less that of {label}"
        test = rival.get("against", {}).get(key)
        if not test:
            yield Test(style, what, "not computed", None)
            continue
        lead = -test["difference"]
        better = (lead < 0) if key == "ppl" else (lead > 0)
        evidence = f"{lead:+.1f} {_turned_round(test)}"
        if "with_seeds" in test:
            test = test["with_seeds"]
            evidence += f"; with seeds {_turned_round(test)}"
        outcome = (1 if better else -1) if test["p"] < LEVEL else 0
        yield Test(style, what, f"{evidence}, p = {test['p']:.3f}", outcome)


def _turned_round(test: Mapping[str, Any]) -> str:
    low, high = test["interval"]
    return f"[{-high:+.1f}, {-low:+.1f}]"


def _few_words(results: Results, captions: Mapping[str, Dataset]) -> Iterator[Test]:
    def words(run: str) -> list[set[str]]:
        photos = defaultdict[str, set[str]](set)
        for row in captions[run].rows:
            photos[row.image].update(tokenise(row.caption))
        return [photos[image] for image in sorted(photos)]

    rivals = ("3m-no-text", MAIN)
    for rival in rivals if {"3m-no-visual", *rivals} <= set(results) else ():
        alone = words("3m-no-visual")
        other = words(rival)
        own, theirs = (len(set().union(*photos)) for photos in (alone, other))
        p = fewer_words_p(alone, other)
        what = f"unique words with text alone, and of {RUNS[rival].label}"
        yield Test(OVERALL, what, f"{own} and {theirs}, p = {p:.3f}", (p < LEVEL) * (1 if own < theirs else -1))


def _on_flickrstyle(results: Results) -> Iterator[Test]:
    ready = {MAIN, "mscap", "memcap", "sf-lstm"} <= set(results)
    for style, own in results[MAIN]["styles"].items() if ready else ():
        if style == FACTUAL:
            continue
        for rival in ("mscap", "memcap"):
            keys = ("bleu1", "bleu3", "cider", "meteor", "ppl")
            yield from _ahead(style, results[rival]["styles"][style], RUNS[rival].label, keys)
        if own.get("cls") is not None:
            low, high = own["intervals"]["cls"]
            evidence = f"{own['cls']:.1f} [{low:.1f}, {high:.1f}]"
            yield Test(style, f"cls is at least {HIGH_CLS}", evidence, (low >= HIGH_CLS) - (high < HIGH_CLS))
        for test in _ahead(style, results["sf-lstm"]["styles"][style], "SF-LSTM, is not below 0", ("cider",)):
            yield test._replace(outcome=1) if test.outcome == 0 else test
