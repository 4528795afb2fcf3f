"""Measure how many plain captions and described voices are postable, one at a time. See results/everyday/README.md.

write   captions a split with a model, and adds them to CAPTIONS
sheets  deals CAPTIONS out to readers, shuffled and unnamed, with some of the set's own captions mixed in
label   joins the readers' answers to CAPTIONS
table   prints each share with its count and interval
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import judging
from judging import Record, copy_for_readers, interval, parser_of, save

from threem.files import write_file

STYLES = ["factual", "title", "keywords", "detailed"]
UNSEEN_VOICES = {  # no training caption is in these
    "val": "a wizard, a football coach, a museum guide, a toddler, a secret agent, a radio DJ, a drill sergeant, "
    "a doctor, a surfer dude, a butler",
    "test": "an auctioneer, a flight attendant, a medieval knight, a yoga teacher, a real estate agent, a robot, "
    "a cowboy, an astronaut, a fortune cookie, a lawyer",
}
QUESTIONS = ("true", "in_voice", "postable")
WRITTEN = "written"  # as a system: the set's own captions
WRITTEN_A_PHOTO = 2
INSTRUCTIONS = """Look at each photo, then answer three questions of each caption below it, yes or no.

- True: nothing in it contradicts the photo, and it is about this photo. Figures of speech are allowed.
- In voice: someone shown only the caption would agree that it has the voice in brackets. A plain description is not
  humorous. factual is one plain sentence, detailed is a fuller description, and title and keywords are what they say.
- Postable: it is true, in voice, makes sense and reads well, so that the photo's owner could post it with no edit. It
  need not be brilliant. Keywords must not repeat.

Answer with one line for each caption: its number, a space, and three letters y or n, such as "17 yyn".
"""


def read(path: Path) -> list[Record]:
    return judging.read(path) if path.exists() else []


def write(args: argparse.Namespace) -> None:
    import threem

    rows = [row for row in read(args.voices / "captions.jsonl") if row["split"] == args.split]
    images = sorted({row["image"] for row in rows})[: args.photos]
    captioner, records = threem.Captioner.load(args.model), read(args.captions)
    system = Path(args.model).name

    def add(group: str | None, own: list[str], **asked: Any) -> None:
        for caption in captioner.caption_many([args.voices / image for image in own], **asked):
            image = own[caption.index]
            about = {"system": system, "group": group or caption.style, "image": image, "style": caption.style}
            records.append(about | {"caption": caption.text})

    add(None, images, styles=[style for style in STYLES if style in captioner.styles])
    if "detailed" in captioner.styles:
        voices = UNSEEN_VOICES[args.split].split(", ")
        for at, voice in enumerate(voices):
            add("unseen voices", images[at :: len(voices)], voices=[voice])
    save(args.captions, records)


def sheets(args: argparse.Namespace) -> None:
    rng = random.Random(0)
    records = [record for record in read(args.captions) if record["system"] != WRITTEN]
    images = sorted({record["image"] for record in records})
    own = [row for row in read(args.voices / "captions.jsonl") if row["style"] in STYLES and not row["note"]]
    for image in images:
        for row in rng.sample([row for row in own if row["image"] == image], WRITTEN_A_PHOTO):
            about = {"system": WRITTEN, "group": row["style"], "image": image, "style": row["style"]}
            records.append(about | {"caption": row["caption"]})
    rng.shuffle(records)
    records.sort(key=lambda record: record["image"])
    save(args.captions, records)

    args.sheets.mkdir(parents=True, exist_ok=True)
    texts = [INSTRUCTIONS] * args.readers
    for at, image in enumerate(images):
        copy_for_readers(args.voices / image, args.sheets / f"{at}.png")
        lines = [f"\nPhoto: {args.sheets / f'{at}.png'}"]
        for number, record in enumerate(records):
            if record["image"] == image:
                lines.append(f"{number} [{record['style']}] {record['caption']}")
        texts[at % args.readers] += "\n".join(lines) + "\n"
    for reader, text in enumerate(texts):
        write_file(args.sheets / f"sheet-{reader}.txt", text)


def label(args: argparse.Namespace) -> None:
    lines = [line for path in args.sheets.glob("answers-*.txt") for line in path.read_text().splitlines()]
    answers = dict(line.split() for line in lines if line.strip())
    records = read(args.captions)
    for number, record in enumerate(records):
        record |= {key: letter == "y" for key, letter in zip(QUESTIONS, answers[str(number)], strict=True)}
    save(args.captions, records)


def table(args: argparse.Namespace) -> None:
    groups = defaultdict(list)
    for record in read(args.captions):
        if record["system"] == WRITTEN:
            groups[WRITTEN, "all"].append(record)
            continue
        groups[record["system"], record["group"]].append(record)
    print("| system | asked for | true, % | in voice, % | postable | %, with its 95% interval |")
    print("|---|---|---|---|---|---|")
    for (system, group), records in sorted(groups.items()):
        true, in_voice, postable = (sum(record[key] for record in records) for key in QUESTIONS)
        count = len(records)
        share = f"{100 * postable / count:.0f} {interval(postable, count)}"
        cells = [f"{100 * true / count:.0f}", f"{100 * in_voice / count:.0f}", f"{postable} of {count}", share]
        print(f"| {system} | {group} | {' | '.join(cells)} |")


def main() -> None:
    steps = {step.__name__: step for step in (write, sheets, label, table)}
    parser = parser_of(__doc__, steps)
    parser.add_argument("--voices", type=Path, help="the set's folder, with captions.jsonl and images/")
    parser.add_argument("--model", default="everyday")
    parser.add_argument("--split", choices=UNSEEN_VOICES, default="val")
    parser.add_argument("--photos", type=int, help="only so many of the split")
    parser.add_argument("--readers", type=int, default=6)
    args = parser.parse_args()
    steps[args.step](args)


if __name__ == "__main__":
    main()
