"""Measure a voice that was learned from sentences alone: its style, and how true it stays to the photos.

    python scripts/measure_voices.py MODEL PHOTOS JUDGE_TEXT --judge-split val --people-split train -o captions.jsonl

PHOTOS is a data set with factual references. The judge is fitted on one split of JUDGE_TEXT, which the model must not
have learned from, and people's captions from another split are put before the same judge.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from threem.cli.console import console
from threem.data import Row, read_data
from threem.evaluation.split import caption_rows
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.files import write_file
from threem.metrics.overlap import cider_d
from threem.metrics.ptb import tokenise
from threem.metrics.style import StyleJudge
from threem.metrics.variety import variety
from threem.text.styles import FACTUAL
from threem.text.word_kinds import DETAILS, FUNCTION, UNSEEN
from threem.writers.local import load_local

NOT_THINGS = FUNCTION | UNSEEN | DETAILS


def things(words: list[str]) -> set[str]:
    return {word.removesuffix("s") for word in words if word not in NOT_THINGS and word.isalpha()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "photos", "judge_text"):
        parser.add_argument(name)
    parser.add_argument("--judge-split", required=True)
    parser.add_argument("--people-split", required=True)
    parser.add_argument("--split", default="all", help="of PHOTOS")
    parser.add_argument("--count", type=int, help="only the first so many photos")
    parser.add_argument("--shard", nargs=2, type=int, default=(1, 1), metavar=("I", "N"), help="of those photos")
    parser.add_argument("--decoding", type=json.loads, default={}, help='such as {"strength": 2}')
    parser.add_argument("-o", "--output", type=Path, required=True, help="the captions; those already there are kept")
    args = parser.parse_args()

    writer, photos, text = load_local(args.model), read_data(args.photos), read_data(args.judge_text)
    references, corpus = defaultdict(list), defaultdict(list)
    for row in photos.rows_of(args.split):
        references[row.image] += [tokenise(row.caption)] * (row.style == FACTUAL)
    for row in text.rows_of(args.judge_split):
        corpus[row.style].append(tokenise(row.caption))
    images = list(references)[: args.count][args.shard[0] - 1 :: args.shard[1]]
    lines = [json.loads(line) for line in args.output.read_text().splitlines()] if args.output.exists() else []
    store = DatasetFeatures(
        photos, [Row(image, "") for image in images], writer.manifest.config, writer.runtime, PrecomputedFeatures()
    )
    store.prepare()
    together = max(1, 64 // len(writer.capabilities.styles))
    todo = [image for image in images if image not in {line["image"] for line in lines}]
    for start in range(0, len(todo), together):
        rows = [
            Row(image, "", style) for image in todo[start : start + together] for style in writer.capabilities.styles
        ]
        lines += [one.as_record() for one in caption_rows(writer, store, rows, writer.decoding(**args.decoding))]
        write_file(args.output, "".join(json.dumps(line) + "\n" for line in lines))

    judge, seen = StyleJudge(corpus), {image: set().union(*map(things, references[image])) for image in images}

    def recognised(pairs: list[tuple[str, str]]) -> float:
        taken_for = judge.likeliest([tokenise(caption) for caption, _ in pairs])
        return 100 * fmean(found == style for found, (_, style) in zip(taken_for, pairs, strict=True))

    groups = defaultdict(list)
    for line in lines:
        if line["image"] in seen:
            groups[line["style"] if len(writer.capabilities.styles) < 10 else "all styles"].append(line)
    for name, group in groups.items():
        words, styles = [tokenise(line["caption"]) for line in group], {line["style"] for line in group}
        named = [bool(things(own) & seen[line["image"]]) for own, line in zip(words, group, strict=True)]
        figures = {
            "captions": len(group),
            "name something in the photo": 100 * fmean(named),
            "distinct": variety(words)["distinct"],
        }
        if len(styles) == 1:
            figures["CIDEr-D"] = 100 * cider_d(words, [references[line["image"]] for line in group]).mean()
        if styles <= set(corpus):
            figures["recognised"] = recognised([(line["caption"], line["style"]) for line in group])
            people = [(row.caption, row.style) for row in text.rows_of(args.people_split) if row.style in styles]
            figures["people's recognised"] = recognised(people)
        print(name, json.dumps({key: round(value, 1) for key, value in figures.items()}))


if __name__ == "__main__":
    with console(quiet=False):
        main()
