"""Style against CIDEr-D as the strength rises, on FlickrStyle's validation split. It adds to the table and the plot.

python scripts/sweep_strength.py DATA MODEL NAME STYLE 1 1.25 1.5 --photos 200 --beam 3
"""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from threem.cli.console import console
from threem.data import read_data
from threem.evaluation.plan import style_corpus
from threem.evaluation.split import caption_rows
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.metrics.overlap import cider_d
from threem.metrics.ptb import tokenise
from threem.metrics.style import StyleJudge
from threem.metrics.variety import commonest_endings, variety
from threem.writers.local import load_local

RESULTS = Path(__file__).parents[1] / "results" / "flickrstyle"
TABLE, PLOT = RESULTS / "strength.jsonl", RESULTS / "strength.svg"
PEOPLE = {"humorous": 79, "romantic": 84}  # cls


def plot() -> None:
    points = sorted(map(json.loads, TABLE.read_text().splitlines()), key=lambda point: point["strength"])
    figure = Figure((8.4, 3.6), layout="constrained")
    for axes, (style, people) in zip(figure.subplots(1, 2, sharex=True, sharey=True), PEOPLE.items(), strict=True):
        for name in sorted({point["model"] for point in points if point["model"].startswith("flickrstyle")}):
            own = [point for point in points if (point["model"], point["style"]) == (name, style)]
            axes.plot([point["cider"] for point in own], [point["cls"] for point in own], "o-", label=name)
            for point in own:
                place = (point["cider"], point["cls"])
                axes.annotate(f"{point['strength']:g}", place, (6, -3), textcoords="offset points", fontsize=8)
        axes.axhline(people, color="grey", linestyle="--", linewidth=1, label="people's captions")
        axes.set(title=style, xlabel="CIDEr-D", xmargin=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("judged styled, cls %")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "threem"}):
        figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "model", "name", "style"):
        parser.add_argument(name)
    parser.add_argument("strengths", nargs="+", type=float)
    parser.add_argument("--photos", type=int, default=200, help="the first so many")
    parser.add_argument("--beam", type=int)
    args = parser.parse_args()

    data, writer = read_data(args.data), load_local(args.model)
    rows = [row for row in data.rows_of("val") if row.style == args.style][: args.photos]
    given = PrecomputedFeatures(dense_captions=RESULTS / "dense_captions.json.gz")
    store = DatasetFeatures(data, rows, writer.manifest.config, writer.runtime, given)
    store.prepare()
    judge = StyleJudge({style: list(map(tokenise, texts)) for style, texts in style_corpus(data, "train").items()})
    for strength in args.strengths:
        options = writer.decoding(beam=args.beam, strength=strength)
        said = [tokenise(one.text) for one in caption_rows(writer, store, rows, options)]
        print(strength, commonest_endings(said), flush=True)
        point = {"model": args.name, "style": args.style, "photos": len(rows), "beam": options.beam}
        point |= {
            "strength": strength,
            "cider": round(100 * cider_d(said, [[tokenise(row.caption)] for row in rows]).mean(), 1),
            "cls": round(100 * judge.is_styled(args.style, said).mean(), 1),
            "top_endings": round(variety(said)["top_endings"], 1),
        }
        with TABLE.open("a") as file:
            print(json.dumps(point), file=file)
    plot()


if __name__ == "__main__":
    with console(quiet=False):
        main()
