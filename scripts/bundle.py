"""Make a trained model the bundled flickrstyle-3m: store it as int8, score it on the test split, and record that.

It writes the model's folder, the test captions and scores in results/, and the scores section of the model card.
"""

import argparse
import json
import re
from dataclasses import replace
from pathlib import Path

import threem
from threem.bundle.manifest import BUNDLED, write_manifest
from threem.bundle.saved import Model
from threem.cli.console import console
from threem.evaluation.tables import as_markdown, tables_of
from threem.files import write_file

NAME = "flickrstyle-3m"
RESULTS = Path(__file__).parents[1] / "results" / "flickrstyle"


def scores_section(scores: threem.Scores) -> str:
    return "\n\n".join([*map(as_markdown, tables_of(scores)), f"`{scores.signature}`"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", help="the FlickrStyle folder")
    parser.add_argument("--strength", type=float, required=True, help="the default, chosen on the validation split")
    parser.add_argument("--report", help="also write the HTML report here")
    args = parser.parse_args()

    folder, model = BUNDLED / NAME, Model.load(args.model)
    config = model.manifest.config
    manifest = model.manifest.but(config=config.but(decoding=config.decoding.but(strength=args.strength)))
    replace(model, manifest=manifest).save(folder, int8=True)
    scores = threem.evaluate(
        args.data,
        NAME,
        metrics="bleu,rouge_l,cider,meteor,spice,cls,ppl",
        dense_captions=RESULTS / "dense_captions",
        output=RESULTS / "bundled" / f"{NAME}.jsonl",
        report=args.report,
        overwrite=True,
    )
    write_manifest(folder, manifest.but(scores=json.loads(json.dumps(scores.as_dict()))))
    card = folder / "README.md"
    section = re.compile(r"(?<=<!-- scores -->\n).*(?=<!-- end of scores -->)", re.DOTALL)
    write_file(card, section.sub(lambda _: scores_section(scores) + "\n", card.read_text()))


if __name__ == "__main__":
    with console(quiet=False):
        main()
