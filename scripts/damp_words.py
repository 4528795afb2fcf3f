"""Damp the style words that a model's search uses far more than people do, and save the amounts in its model.json.

Each round captions other training photos, and compares how many captions have a word with how many of people's do.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from threem.cli.console import console
from threem.data import read_data
from threem.evaluation.split import caption_rows
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.store.manifest import read_manifest, write_manifest
from threem.text.styles import FACTUAL
from threem.text.words import split_words
from threem.writers.local import load_local, writer_for
from threem.writers.local.base import LocalWriter

DENSE = Path(__file__).parents[1] / "results" / "flickrstyle" / "dense_captions.json.gz"
ALLOWED = 0.03  # of the captions may have any word, however rare it is in people's
STYLISH = 3  # times as common in the style as in factual captions
RATE = 0.5


def shares(captions: Iterable[str]) -> Counter[str]:
    words = [set(filter(str.isalpha, split_words(caption.lower()))) for caption in captions]
    return Counter({word: count / len(words) for word, count in Counter(w for own in words for w in own).items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="the FlickrStyle folder")
    parser.add_argument("model", type=Path)
    parser.add_argument("style")
    parser.add_argument("--strength", type=float, required=True)
    parser.add_argument("--beam", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--photos", type=int, default=96, help="in a round")
    parser.add_argument("--keep", type=float, default=1, help="this share of each amount, in the end")
    args = parser.parse_args()

    data, writer = read_data(args.data), load_local(args.model)
    rows, plain = ([row for row in data.rows_of("train") if row.style == name] for name in (args.style, FACTUAL))
    people, factual = (shares(row.caption for row in each) for each in (rows, plain))
    rows, options = rows[: args.rounds * args.photos], writer.decoding(beam=args.beam, strength=args.strength)
    store = DatasetFeatures(data, rows, writer.manifest.config, writer.runtime, PrecomputedFeatures(None, DENSE))
    store.prepare()
    amounts = Counter[str]()

    def damp(share: float) -> LocalWriter:
        damped = {word: round(share * amount, 2) for word, amount in amounts.most_common()}
        saved = read_manifest(args.model)
        manifest = saved.but(styles=[one.but(damped=damped) if one.name == args.style else one for one in saved.styles])
        write_manifest(args.model, manifest)
        return writer_for(replace(writer.model, manifest=manifest), writer.runtime)

    for turn in range(args.rounds):
        said = shares(one.text for one in caption_rows(writer, store, rows[turn :: args.rounds], options))
        for word, share in said.items():
            if people[word] > STYLISH * factual[word] and share > (limit := max(people[word], ALLOWED)):
                amounts[word] += RATE * math.log(share / limit)
        writer = damp(1)
    damp(args.keep)


if __name__ == "__main__":
    with console(quiet=False):
        main()
