"""Scores as tables of plain strings, for the terminal and for the report alike."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from threem.evaluation.records import LABELS, Figures, Scores

FEW_STYLES = 6  # up to this many stand side by side; more get a line each
OVERALL = "all styles"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def tables_of(scores: Scores) -> list[Table]:
    columns = dict(scores.styles) or {"score": scores.overall}
    many = len(columns) > FEW_STYLES
    tables = []
    if many:
        tables += [_line_each(columns), _mistaken_for(columns)]
        columns = {OVERALL: scores.overall}
    tables += [_with_intervals(columns), _beside_people(columns)]
    if not many:
        tables += [_confusion(columns), _endings(columns)]
    return [table for table in (*tables, _paired(columns)) if table.rows]


def as_markdown(table: Table) -> str:
    """Style names are the user's text, and stay text."""

    def line(cells: list[str]) -> str:
        return "| " + " | ".join(_escaped(cell.strip()) for cell in cells) + " |"

    lines = [line(table.header), "|---" * len(table.header) + "|", *map(line, table.rows)] if table.rows else []
    return "\n".join([f"**{_escaped(table.title)}**", "", *lines]).rstrip()


def _escaped(text: str) -> str:
    return re.sub(r"[\\|<*`&]|(?<=\])\(", r"\\\g<0>", text)


def _number(key: str, value: float | None) -> str:
    return "undefined" if value is None else f"{value:,.0f}" if key == "unique_words" else f"{value:.2f}"


def _ranged(figures: Figures, key: str) -> str:
    interval = " [{:.1f}, {:.1f}]".format(*figures.intervals[key]) if key in figures.intervals else ""
    return _number(key, figures[key]) + interval


def _keys(columns: Mapping[str, Figures], *, of_style: bool) -> list[str]:
    """The keys of relevance, or those of style, which are the ones that people's captions have too."""
    first_of_style = list(LABELS).index("cls")
    keys = list(LABELS)[first_of_style:] if of_style else list(LABELS)[:first_of_style]
    return [key for key in keys if all(key in figures for figures in columns.values())]


def _with_intervals(columns: Mapping[str, Figures]) -> Table:
    rows = [[LABELS[key], *(_ranged(each, key) for each in columns.values())] for key in _keys(columns, of_style=False)]
    rows.append(["photos", *(f"{figures.photos:,}" for figures in columns.values())])
    return Table("Relevance, x100 [95% interval]", ["", *columns], rows)


def _beside_people(columns: Mapping[str, Figures]) -> Table:
    rows = []
    for key in _keys(columns, of_style=True):
        rows.append([LABELS[key], *(_ranged(figures, key) for figures in columns.values())])
        rows.append(["  people", *(_number(key, figures.human.get(key)) for figures in columns.values())])
    return Table("Style and variety, beside the references' own", ["", *columns], rows)


def _confusion(columns: Mapping[str, Figures]) -> Table:
    judged = sorted({style for each in columns.values() for style in (*each.confusion, *each.human_confusion)})
    rows = [
        [name, *(f"{each.confusion.get(s, 0):.1f} ({each.human_confusion.get(s, 0):.1f})" for s in judged)]
        for name, each in columns.items()
        if each.confusion
    ]
    return Table("Confusion: % taken for each style (people's in brackets)", ["asked for", *judged], rows)


def _endings(columns: Mapping[str, Figures]) -> Table:
    rows = [[name, "; ".join(f"{words} ({count})" for words, count in each.endings)] for name, each in columns.items()]
    return Table("Commonest endings", ["", "ending (captions)"], rows if "score" not in columns else [])


def _line_each(columns: Mapping[str, Figures]) -> Table:
    keys = [key for key in LABELS if all(key in figures for figures in columns.values())]
    rows = [[name, str(each.photos), *(_number(key, each[key]) for key in keys)] for name, each in columns.items()]
    return Table("Each style", ["", "photos", *(LABELS[key] for key in keys)], rows)


def _mistaken_for(columns: Mapping[str, Figures]) -> Table:
    rows = []
    for name, each in columns.items():
        if each.confusion:
            others = [f"{style} {share:.0f}" for style, share in each.confusion.items() if style != name][:3]
            own = (f"{shares.get(name, 0):.1f}" for shares in (each.confusion, each.human_confusion))
            rows.append([name, _number("cls", each.human.get("cls")), *own, "; ".join(others)])
    return Table("Confusion, %", ["asked for", "people's cls", "recognised", "people's", "most often taken for"], rows)


def _paired(columns: Mapping[str, Figures]) -> Table:
    rows = [
        [
            LABELS[key] if name == "score" else f"{name} {LABELS[key]}",
            _number(key, figures[key]),
            _number(key, test.other),
            "{:+.2f} [{:+.2f}, {:+.2f}]".format(test.difference, *test.interval),
            f"{test.p:.3f}",
        ]
        for name, figures in columns.items()
        for key, test in figures.against.items()
    ]
    return Table("Against the other system, paired by photo", ["", "this", "other", "difference", "p"], rows)
