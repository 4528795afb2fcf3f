"""What a 3M model takes from its dense captions, on the validation split, decoding greedily."""

import argparse
from dataclasses import replace
from statistics import fmean

from threem.cli.console import console
from threem.data import read_data
from threem.evaluation.split import caption_rows
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.metrics.ptb import tokenise
from threem.text.styles import FACTUAL
from threem.text.word_kinds import FUNCTION
from threem.training.job import validate
from threem.writers.local import load_local
from threem.writers.local.attention import attention_of

WATCHED = 100  # photos whose attention is read


def content(*texts: str) -> set[str]:
    return {word for text in texts for word in tokenise(text)} - FUNCTION


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "model", "dense_captions"):
        parser.add_argument(name)
    args = parser.parse_args()

    data, writer = read_data(args.data), load_local(args.model, precision="fp32")
    rows = [row for row in data.rows_of("val") if row.style == FACTUAL]
    store = DatasetFeatures(
        data, rows, writer.manifest.config, writer.runtime, PrecomputedFeatures(None, args.dense_captions)
    )
    store.prepare()
    own = {image: store[image] for image in store.images}
    other = dict(zip(store.images, [own[image] for image in store.images[1:] + store.images[:1]], strict=True))
    for name, features in {
        "its own inputs": own,
        "another photo's dense captions": {image: replace(own[image], dense=other[image].dense) for image in own},
        "another photo's image features": {image: replace(other[image], dense=own[image].dense) for image in own},
    }.items():
        print(f"Factual CIDEr-D with {name}: {validate(writer, features, rows):.1f}")

    named = fmean(
        len(content(row.caption) & content(*own[row.image].dense)) / len(content(row.caption)) for row in rows
    )
    print(f"Content words of people's captions that the dense captions have: {named:.0%}")
    shares = []  # for each content word that the dense captions have too: its attention, and an even share
    watched = [row for row in rows if row.image in store.images[:WATCHED]]
    for caption in caption_rows(writer, own, watched, writer.decoding(beam=1)):
        attention = attention_of(writer, own[caption.image], caption)
        words = [word.lower() for text in attention.dense_captions for word in text]
        for step in attention.words:
            if content(step.word) and (word := step.word.lower()) in words:
                looked = sum(weight for weight, seen in zip(step.dense, words, strict=True) if seen == word)
                shares.append((looked, words.count(word) / len(words)))
    looked, even = map(fmean, zip(*shares, strict=True))
    print(f"Attention on such a word while the model writes it: {looked:.0%}, where an even share is {even:.0%}")


if __name__ == "__main__":
    with console(quiet=True):
        main()
