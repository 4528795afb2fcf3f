"""Measure how many captions are keepers, an album at a time. results/everyday/README.md has the method.

write   captions each album of a set in one command, and saves them in CAPTIONS with some of the data's own
sheets  deals CAPTIONS out to readers, shuffled and unnamed, so that each caption has --readers of them
label   joins the readers' answers to CAPTIONS
table   prints each share with its count and interval
"""

import argparse
import json
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from judging import Record, copy_for_readers, interval, parser_of, read, save

from threem.album import Album
from threem.files import write_file
from threem.store.manifest import LIBRARY_VOICES

ALBUMS = Path(__file__).parents[1] / "results" / "everyday" / "albums.json"
QUESTIONS = ("true", "in_voice", "particular", "postable")
OURS = "everyday"
LARGE = "a large model"  # as a system: the data's own captions, which were written with the photo in view
INSTRUCTIONS = """Look at each photo, then answer four questions of each caption below it, yes or no.

1. True: nothing in it contradicts the photo, or claims a thing or an act that is plainly not there. Figures of speech
   and the note's facts are allowed.
2. In voice: someone shown only the caption would agree that it has the voice in brackets. A plain description is not
   humorous. promotional is a small shop's warm pitch for the thing in the photo, with no price, material or origin.
3. Particular: a voiced caption turns on something about this subject. It is not a stock frame that would serve as well
   for any other subject with the noun changed. A factual caption or a title names the main subject as its owner would
   ("lasagne", not "a baked dish"). Keywords hold the word that the owner would search for.
4. Postable: it is true, in voice, makes sense and reads well, so that the photo's owner could use it with no edit.

Answer with one line for each caption: its number, a space, and four letters y or n. After any n, add a few words that
say why, as in "17 nyyn no sofa here".
"""


def write(args: argparse.Namespace) -> None:
    rng = random.Random(0)
    theirs = defaultdict(list)
    for row in read(args.data / "voices" / "captions.jsonl"):
        if row["style"] in args.styles and not row["note"]:
            theirs[f"voices/{row['image']}"].append(row)
    records = []
    for album, images in json.loads(ALBUMS.read_bytes())[args.set].items():
        styles = [flag for style in args.styles for flag in ("-s", style)]
        command = [sys.executable, "-m", "threem", "caption", *images, *styles, "--format", "jsonl"]
        said = subprocess.run(command, cwd=args.data, stdout=subprocess.PIPE, check=True).stdout
        records += [{"system": OURS, "album": album} | json.loads(line) for line in said.splitlines()]
        for image in filter(theirs.get, images):
            row = rng.choice(theirs[image])
            about = {"system": LARGE, "album": album, "image": image}
            records.append(about | {"style": row["style"], "caption": row["caption"]})
    albums = defaultdict(Album)
    numbers = rng.sample(range(len(records)), len(records))  # so that a number does not give its system away
    for record, number in zip(records, numbers, strict=True):
        record["number"] = number
        album = albums[record["system"], record["album"]]
        record["echo"] = album.last_use(record["caption"]) is not None
        album.add(record["caption"])
    save(args.captions, records)


def sheets(args: argparse.Namespace) -> None:
    rng = random.Random(0)
    records = read(args.captions)
    images = list(dict.fromkeys(record["image"] for record in records))
    args.sheets.mkdir(parents=True, exist_ok=True)
    texts = [INSTRUCTIONS] * args.count
    for at, image in enumerate(images):
        copy_for_readers(args.data / image, args.sheets / f"{at}.png")
        lines = [f"{one['number']} [{one['style']}] {one['caption']}" for one in records if one["image"] == image]
        for reader in range(args.readers):
            sheet = (at * args.count // len(images) + reader * args.count // args.readers) % args.count
            texts[sheet] += "\n".join([f"\nPhoto: {args.sheets / f'{at}.png'}", *rng.sample(lines, len(lines)), ""])
    for sheet, text in enumerate(texts):
        write_file(args.sheets / f"sheet-{sheet}.txt", text)


def label(args: argparse.Namespace) -> None:
    answers = defaultdict(list)
    for path in sorted(args.sheets.glob("answers-*.txt")):
        for number, letters, *why in map(str.split, filter(str.strip, path.read_text().splitlines())):
            answer = {question: letter == "y" for question, letter in zip(QUESTIONS, letters, strict=True)}
            answers[int(number)].append(answer | {"why": " ".join(why)})
    records = read(args.captions)
    if lacking := [record["number"] for record in records if len(answers[record["number"]]) != args.readers]:
        sys.exit(f"These captions do not have {args.readers} answers: {lacking}")
    save(args.captions, [record | {"labels": answers[record["number"]]} for record in records])


def is_keeper(record: Record, answer: Record) -> bool:
    return all(answer[question] for question in QUESTIONS) and not record["echo"]


def table(args: argparse.Namespace) -> None:
    records = read(args.captions)
    ours = [record for record in records if record["system"] == OURS]
    groups = {"**all**": ours}
    for key, form in (("style", "`{}`"), ("album", "{}")):
        for name in dict.fromkeys(record[key] for record in ours):
            groups[form.format(name)] = [record for record in ours if record[key] == name]
    groups[LARGE] = [record for record in records if record["system"] == LARGE]
    print("| | true | in voice | particular | postable | echo | keepers | %, with its 95% interval |")
    print("|---" * 8 + "|")
    for name, group in groups.items():
        pairs = [(record, answer) for record in group for answer in record["labels"]]
        shares = [fmean(answer[question] for _, answer in pairs) for question in QUESTIONS]
        shares.append(fmean(record["echo"] for record in group))
        share = fmean(is_keeper(*pair) for pair in pairs)
        cells = [*(f"{100 * one:.1f}" for one in shares), f"{share * len(group):g} of {len(group)}"]
        bounds = interval(round(share * len(group)), len(group))
        print(f"| {name} | {' | '.join(cells)} | {100 * share:.1f} {bounds} |")
    agreed = fmean(len({is_keeper(record, answer) for answer in record["labels"]}) == 1 for record in ours)
    print(f"\nThe readers agree on whether {100 * agreed:.0f}% are keepers.")


def main() -> None:
    steps = {step.__name__: step for step in (write, sheets, label, table)}
    parser = parser_of(__doc__, steps)
    parser.add_argument("--data", type=Path, help="the folder that holds voices/ and everyday_photos/")
    parser.add_argument("--set", default="validation-1", help="which albums of results/everyday/albums.json")
    parser.add_argument("--styles", nargs="+", default=LIBRARY_VOICES)
    parser.add_argument("--count", type=int, default=8, help="of sheets")
    parser.add_argument("--readers", type=int, default=2, help="of each caption")
    args = parser.parse_args()
    steps[args.step](args)


if __name__ == "__main__":
    main()
