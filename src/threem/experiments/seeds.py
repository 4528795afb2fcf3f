"""One run's figures from its several trainings, and its paired test against another run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from threem.evaluation.records import Figures
from threem.metrics.statistics import Measure, compare, compare_over_seeds, intervals


def over_seeds(own: Sequence[Figures], main: Sequence[Figures]) -> dict[str, Any]:
    """As `threem score --against` gives them. With several seeds, a score is their mean, and `seeds` has each one's."""
    figures = own[0].as_dict() if len(own) == 1 else _mean_figures(own)
    if not main:
        return figures
    count = min(len(own), len(main))  # a photo's captions can be swapped only between as many
    ours = _by_metric(own[:count])
    theirs = _by_metric(main[:count])
    tests = compare(_means(ours), _means(theirs))
    against = {name: asdict(test) for name, test in tests.items()}
    if count > 1:
        for name, test in compare_over_seeds(ours, theirs).items():
            against[name]["with_seeds"] = {"interval": test.interval, "p": max(test.p, tests[name].p)}
    return figures | {"against": against}


def _mean_figures(seeds: Sequence[Figures]) -> dict[str, Any]:
    first = seeds[0]
    values = {name: [each.scores[name] or 0 for each in seeds] for name in first if first[name] is not None}
    means = dict.fromkeys(first) | {name: fmean(each) for name, each in values.items()}
    spread = intervals(_means(_by_metric(seeds))) if first.intervals else {}
    return means | {"photos": first.photos, "intervals": spread, "human": first.human, "seeds": values}


def _by_metric(seeds: Sequence[Figures]) -> dict[str, list[Measure]]:
    return {name: [each.measures[name] for each in seeds] for name in seeds[0].measures}


def _means(measures: Mapping[str, Sequence[Measure]]) -> dict[str, Measure]:
    return {name: Measure.mean_of(each) for name, each in measures.items()}
