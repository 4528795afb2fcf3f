"""`threem score`: any system's captions against any references."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from threem.data import DataOptions, Dataset, read_data
from threem.data.source import Source
from threem.errors import DataError
from threem.evaluation.matching import choose_split, match
from threem.evaluation.measuring import measure
from threem.evaluation.plan import make_plan
from threem.evaluation.records import Scores
from threem.files import StrPath, check_writable


def score(
    results: StrPath,
    references: StrPath,
    *,
    metrics: Iterable[str] | str | None = None,
    split: str | None = None,
    styles: Iterable[str] | str = (),
    against: StrPath | None = None,
    report: StrPath | None = None,
    images: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Scores:
    """Score the captions in `results`. With no `metrics`, all that are set up and that the references allow."""
    if report:
        check_writable(Path(report), overwrite)
    wanted = [styles] if isinstance(styles, str) else list(styles)
    data = read_data(references, DataOptions(images, columns or {}, None, encoding), keep_empty=True).announced()
    ours = read_results(results, encoding)
    other = read_results(against, encoding) if against else None
    scores = score_results(ours, data, metrics, split, wanted, other)
    if report:
        from threem.evaluation.report import write_report

        write_report(Path(report), Path(results).name, scores, data)
    return scores


def score_results(
    ours: Dataset,
    data: Dataset,
    metrics: Iterable[str] | str | None,
    split: str | None,
    wanted: Sequence[str] = (),
    against: Dataset | None = None,
    *,
    by_style: bool = False,
) -> Scores:
    data = data.for_styles(ours.styles)
    split = choose_split(ours, data, split)
    plan = make_plan(metrics, data, split)
    items, notes = match(ours, data, split, wanted)
    theirs = None
    if against:
        theirs, _ = match(against, data, split, wanted)
        if [(item.image, item.references) for item in theirs] != [(item.image, item.references) for item in items]:
            raise DataError(
                f"{ours.path} and {against.path} speak different styles. Pick those to compare with --style."
            )
    by_style = by_style or data.styled or len({item.style for item in items}) > 1
    scores = measure(items, plan, by_style=by_style, against=theirs)
    return replace(scores, notes=(*notes, *scores.notes))


def read_results(path: StrPath, encoding: str | None) -> Dataset:
    """A program's results are mostly UTF-8 whatever the references are, so `encoding` is for the rest."""
    try:
        Source(Path(path), DataOptions(encoding="utf-8")).text  # noqa: B018
    except DataError:
        return read_data(path, DataOptions(encoding=encoding), keep_empty=True).announced()
    return read_data(path, keep_empty=True).announced()
