"""Style against relevance, for all the systems in one figure."""

import importlib.util
import io
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from threem.data import Dataset
from threem.evaluation.tables import FEW_STYLES
from threem.experiments.claims import Results
from threem.experiments.runs import RUNS
from threem.metrics.overlap import cider_d
from threem.metrics.ptb import tokenise
from threem.text.styles import FACTUAL

log = logging.getLogger(__name__)


def style_against_relevance(results: Results, dataset: Dataset) -> str | None:
    """SVG, with a panel for each style. None where cls or CIDEr-D was not measured."""
    first = next(iter(results.values()))
    styles = [name for name in first["styles"] if name != FACTUAL] if len(first["styles"]) <= FEW_STYLES else [None]
    panels = {
        style: {run: each["styles"][style] if style else each["overall"] for run, each in results.items()}
        for style in styles
    }
    points = [one for panel in panels.values() for one in panel.values()]
    if not points or not all({"cls", "cider"} <= set(one.get("intervals", ())) for one in points):
        return None
    if importlib.util.find_spec("matplotlib") is None:
        log.warning('The plot needs the extra "metrics": run pip install ".[metrics]" in threem\'s folder.')
        return None
    from matplotlib import colormaps, rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "threem", "text.parse_math": False}):
        figure = Figure((3 + 4.2 * len(panels), 4.4), layout="constrained")
        for axes, (style, panel) in zip(
            figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
        ):
            for run, one in panel.items():
                errors = (_error_bar(one, "cls"), _error_bar(one, "cider"))
                colour = [*map(colormaps["tab10"], range(10)), "black", "gold"][list(RUNS).index(run)]
                look: dict[str, Any] = {"color": colour, "linewidth": 0.8, "label": RUNS[run].label}
                axes.errorbar(one["cider"], one["cls"], *errors, "o" if RUNS[run].paired else "^", **look)
            people = next(iter(panel.values()))["human"]["cls"]
            axes.axhline(people, color="grey", linestyle="--", linewidth=1, label="People's styled captions: cls")
            if style and (plain := _peoples_factual(dataset, style)) is not None:
                axes.axvline(
                    plain, color="grey", linestyle=":", linewidth=1, label="People's factual captions: CIDEr-D"
                )
            axes.set(title=style or "all styles", xlabel="CIDEr-D", ylim=(0, 103))
            axes.spines[["top", "right"]].set_visible(False)
        figure.axes[0].set_ylabel("judged styled, cls %")
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
        figure.savefig(buffer := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _error_bar(figures: Mapping[str, Any], key: str) -> list[list[float]]:
    low, high = figures["intervals"][key]
    return [[max(0, figures[key] - low)], [max(0, high - figures[key])]]


def _peoples_factual(dataset: Dataset, style: str) -> float | None:
    """A styled caption is its photo's only reference, so it has no CIDEr-D. Another person's plain caption has one."""
    captions = defaultdict[str, dict[str, list[list[str]]]](lambda: defaultdict(list))
    for row in dataset.rows_of("test"):
        captions[row.image][row.style].append(tokenise(row.caption))
    photos = [each for each in captions.values() if each[FACTUAL] and each[style]]
    if len(photos) < 2:
        return None
    references = [each[style] for each in photos]
    turns = range(min(len(each[FACTUAL]) for each in photos))
    return (
        100
        * sum(float(cider_d([each[FACTUAL][at] for each in photos], references).mean()) for at in turns)
        / len(turns)
    )
