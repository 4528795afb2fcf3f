"""`tables.md`: the paper's three tables, the verdicts, and published figures set apart."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from threem.data import Dataset
from threem.evaluation.records import LABELS
from threem.evaluation.tables import FEW_STYLES, Table, as_markdown
from threem.experiments import published
from threem.experiments.claims import LEVEL, RELEVANCE, Results, claims
from threem.experiments.runs import MAIN, RUNS
from threem.files import write_file
from threem.text.styles import FACTUAL

UPDOWN = ("3m-no-text", "updown-scst", MAIN, "3m-scst")
ABLATIONS = ("3m-no-style", "3m-no-text", "3m-no-visual", MAIN)
STYLED = ("bleu1", "bleu3", "meteor", "rouge_l", "cider", "spice", "cls", "ppl", "unique_words", "distinct")
MARKS = {1: "for", 0: "undecided", -1: "against", None: ""}


def write_tables(folder: Path, results: Results, dataset: Dataset, *, has_plot: bool) -> None:
    write_file(folder / "tables.md", "\n\n".join(_blocks(folder, results, dataset, has_plot)) + "\n")


def _blocks(folder: Path, results: Results, dataset: Dataset, has_plot: bool) -> Iterator[str]:
    first = next(iter(results.values()))
    yield "# The 3M paper's comparisons"
    yield (
        f"Written by `threem reproduce` for {dataset.format} data: {first['overall']['photos']:,} test photos, beam 5, "
        "strength 1, one training run each. Brackets hold 95% intervals over photos, not over training runs. "
        "† CIDEr-D was a training reward. ‡ It never saw a styled caption with its photo."
    )
    pooled = {run: result["overall"] for run, result in results.items()}
    for title, runs, keys in (
        ("Table 1: against UpDown, all styles pooled", UPDOWN, RELEVANCE),
        ("Table 2: the ablations, all styles pooled", ABLATIONS, (*RELEVANCE, "unique_words")),
    ):
        yield from _table(title, {run: pooled[run] for run in runs if run in pooled}, keys)
    if len(first["styles"]) > FEW_STYLES:
        yield from _table("Every run, all styles pooled", pooled, STYLED)
    else:
        for style in sorted(first["styles"], key=lambda name: name == FACTUAL):
            figures = {run: result["styles"][style] for run, result in results.items()}
            yield from _table(f"Table 3: {style}", figures, STYLED, people=True)
    if has_plot:
        yield "![Each system's cls against its CIDEr-D, with people's captions marked](style-relevance.svg)"

    yield "## The paper's claims, on this data"
    yield (
        f"A claim holds if every paired test is for it at p < {LEVEL}, and does not if any is against it. The p-values "
        "are two-sided and are not corrected for their number."
    )
    for number, claim in enumerate(claims(folder, results), 1):
        title = f"{number}. {claim.text} Verdict: {claim.verdict}."
        rows = [[test.what, test.evidence, MARKS[test.outcome]] for test in claim.tests]
        yield as_markdown(Table(title, ["3M's", "measured", ""], rows))
    if context := published.BY_FORMAT.get(dataset.format):
        yield "## Published figures, for context only"
        yield "They rest on other splits, photos and judges, so they do not compare with the tables above."
        yield from (as_markdown(Table(*table)) for table in context)
    yield f"`{first['signature']}`"


def _table(title: str, figures: Results, keys: Sequence[str], people: bool = False) -> Iterator[str]:
    keys = [key for key in keys if any(key in each for each in figures.values())]
    rows = [
        [RUNS[run].label + " †" * RUNS[run].rewarded + " ‡" * (not RUNS[run].paired), *(_cell(each, k) for k in keys)]
        for run, each in figures.items()
    ]
    if rows and people:
        human = next(iter(figures.values()))["human"]
        rows.append(["People", *(_cell(human, key) for key in keys)])
    if rows:
        yield as_markdown(Table(title, ["", *(LABELS[key] for key in keys)], rows))


def _cell(figures: Mapping[str, Any], key: str) -> str:
    if (value := figures.get(key)) is None:
        return ""
    interval = figures.get("intervals", {}).get(key)
    return (
        f"{value:,}"
        if key == "unique_words"
        else f"{value:.1f}" + (" [{:.1f}, {:.1f}]".format(*interval) if interval else "")
    )
