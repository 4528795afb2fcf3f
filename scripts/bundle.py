"""Make a trained model a bundled one: store it as int8, with the decoding defaults that were chosen on validation.

With --data, it scores the test split, and writes the captions to results/ and the scores to the model and its card.
"""

import argparse
import json
import re
from dataclasses import replace
from pathlib import Path

import threem
from threem.cli.console import console
from threem.evaluation.tables import as_markdown, tables_of
from threem.files import write_file
from threem.store.manifest import BUNDLED, read_manifest, write_manifest
from threem.store.saved import Model

RESULTS = Path(__file__).parents[1] / "results" / "flickrstyle"


def record_scores(name: str, data: str) -> None:
    scores = threem.evaluate(
        data,
        name,
        metrics="bleu,rouge_l,cider,meteor,spice,cls,ppl",
        dense_captions=RESULTS / "dense_captions.json.gz",
        output=RESULTS / "bundled" / f"{name}.jsonl",
        overwrite=True,
    )
    folder = BUNDLED / name
    write_manifest(folder, read_manifest(folder).but(scores=json.loads(json.dumps(scores.as_dict()))))
    text = "\n\n".join([*map(as_markdown, tables_of(scores)), f"`{scores.signature}`\n"])
    section = re.compile(r"(?<=<!-- scores -->\n).*(?=<!-- end of scores -->)", re.DOTALL)
    write_file(folder / "README.md", section.sub(lambda _: text, (folder / "README.md").read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("name", help="such as flickrstyle-3m")
    parser.add_argument("--decoding", type=json.loads, default={}, help='such as {"beam": 3, "strength": 1.5}')
    parser.add_argument("--strengths", type=json.loads, default={}, help='styles\' own, such as {"romantic": 1.2}')
    parser.add_argument("--data", help="the FlickrStyle folder")
    args = parser.parse_args()

    model = Model.load(args.model)
    config, styles = model.manifest.config, model.manifest.styles
    manifest = model.manifest.but(
        config=config.but(decoding=config.decoding.but(**args.decoding)),
        styles=[style.but(strength=args.strengths.get(style.name)) for style in styles],
    )
    replace(model, manifest=manifest).save(BUNDLED / args.name, int8=True)
    if args.data:
        record_scores(args.name, args.data)


if __name__ == "__main__":
    with console(quiet=False):
        main()
