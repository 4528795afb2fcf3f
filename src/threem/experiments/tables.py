"""`tables.md`: the paper's three tables, the verdicts, and published figures set apart."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import stdev
from typing import Any

from threem.data import Dataset
from threem.evaluation.records import LABELS
from threem.evaluation.tables import Table, as_markdown
from threem.experiments import published
from threem.experiments.claims import LEVEL, RELEVANCE, Claim, Results, parts_of
from threem.experiments.runs import MAIN, RUNS
from threem.files import write_file

UPDOWN = ("3m-no-text", "updown-scst", MAIN, "3m-scst")
ABLATIONS = ("3m-no-style", "3m-no-text", "3m-no-visual", "3m-shuffled-text", MAIN)
STYLED = ("bleu1", "bleu3", "meteor", "rouge_l", "cider", "spice", "cls", "ppl", "unique_words", "distinct")
MARKS = {1: "for", 0: "undecided", -1: "against", None: ""}


def write_tables(folder: Path, results: Results, claims: Sequence[Claim], dataset: Dataset, *, has_plot: bool) -> None:
    write_file(folder / "tables.md", "\n\n".join(_blocks(results, claims, dataset, has_plot)) + "\n")


def _blocks(results: Results, claims: Sequence[Claim], dataset: Dataset, has_plot: bool) -> Iterator[str]:
    first = next(iter(results.values()))
    yield "# The 3M paper's comparisons"
    yield (
        f"Written by `threem reproduce` for {dataset.format} data: {first['overall']['photos']:,} test photos, beam 5, "
        f"strength 1. {_how_often(results)} Brackets hold 95% intervals over photos. "
        "† CIDEr-D was a training reward. ‡ It never saw a styled caption with its photo."
    )
    parts = {run: parts_of(result) for run, result in results.items()}
    styles = list(parts_of(first))
    for title, runs, keys in (
        ("Table 1: against UpDown", UPDOWN, RELEVANCE),
        ("Table 2: the ablations", ABLATIONS, (*RELEVANCE, "unique_words")),
    ):
        for style in styles:
            yield from _table(f"{title}, {style}", {run: parts[run][style] for run in runs if run in parts}, keys)
    for style in styles:
        yield from _table(f"Table 3: {style}", {run: each[style] for run, each in parts.items()}, STYLED, people=True)
    if has_plot:
        yield "![Each system's cls against its CIDEr-D, with people's captions marked](style-relevance.svg)"

    yield from _verdicts(claims, styles)
    if context := published.BY_FORMAT.get(dataset.format):
        yield "## Published figures, for context only"
        yield "They rest on other splits, photos and judges, so they do not compare with the tables above."
        yield from (as_markdown(Table(*table)) for table in context)
    yield f"`{first['signature']}`"


def _how_often(results: Results) -> str:
    counts = {RUNS[run].label: result["seeds"] for run, result in results.items()}
    if set(counts.values()) == {1}:
        return "Each system was trained once, so a small difference may be the luck of its seed."
    listed = "; ".join(f"{label}: {count}" for label, count in counts.items())
    each = f"{max(counts.values())} each" if len(set(counts.values())) == 1 else listed
    return f"A figure is the mean over training seeds ({each}), and ± is their standard deviation."


def _verdicts(claims: Sequence[Claim], styles: Sequence[str]) -> Iterator[str]:
    yield "## The paper's claims, on this data"
    yield (
        "The paper makes claims 1 to 5 on PERSONALITY-CAPTIONS. Other data can show only whether they carry over. "
        f"A claim holds if every paired test is for it at p < {LEVEL}, and does not if any is against it. The p-values "
        "are two-sided and are not corrected for their number. Where a test says *with seeds*, that interval and its p "
        "cover the luck of training as well as the choice of photos."
    )
    rows = []
    for claim in claims:
        tested = {test.style for test in claim.tests}
        rows.append([claim.label, *(claim.verdict(each) if each in tested else "" for each in styles), claim.verdict()])
    yield as_markdown(Table("Verdicts", ["claim", *styles, "in all"], rows))
    for claim in claims:
        reason = claim.obstacle if claim.tests else "A run that it needs is not in this folder."
        title = f"{claim.label}. {claim.text} Verdict: {claim.verdict()}. {reason or ''}".strip()
        rows = [[test.style, test.what, test.evidence, MARKS[test.outcome]] for test in claim.tests]
        yield as_markdown(Table(title, ["style", "3M's", "measured", ""], rows)) if rows else f"**{title}**"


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
    digits = 0 if key == "unique_words" else 1
    cell = f"{value:,.{digits}f}"
    if seeds := figures.get("seeds", {}).get(key):
        cell += f" ± {stdev(seeds):.{digits}f}"
    if interval := figures.get("intervals", {}).get(key):
        cell += " [{:.1f}, {:.1f}]".format(*interval)
    return cell
