"""BLEU, ROUGE-L and CIDEr-D as whole processes: on made-up captions, and on the real ones that `--scored` names."""

import json
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import THREEM, Result, process, sentences

from threem.runtime import Runtime

PHOTOS = 5000
OFFICIAL = """
import sys
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from pycocotools.coco import COCO

references = COCO(sys.argv[2])
results = references.loadRes(sys.argv[1])
tokens = [PTBTokenizer().tokenize(each.imgToAnns) for each in (references, results)]
print([scorer.compute_score(*tokens)[0] for scorer in (Bleu(4), Rouge(), Cider())])
"""


def measure(args: Namespace, runtime: Runtime) -> Iterator[Result]:
    rows = [{"id": at, "image_id": at % PHOTOS, "caption": text} for at, text in enumerate(sentences(6 * PHOTOS))]
    images = [{"id": at, "file_name": f"{at}.jpg"} for at in range(PHOTOS)]
    with tempfile.TemporaryDirectory() as scratch:
        results, references = Path(scratch, "results.json"), Path(scratch, "references.json")
        results.write_text(json.dumps(rows[:PHOTOS]))
        references.write_text(json.dumps({"info": {}, "images": images, "annotations": rows[PHOTOS:]}))
        yield compared(f"{PHOTOS:,} photos with five made-up references", results, references)
    if args.scored:
        yield compared(args.scored.name, args.scored / "results.json", args.scored / "references.json")


def compared(what: str, results: Path, references: Path) -> Result:
    commands = [
        (*THREEM, "score", results, references, "--metrics", "bleu,rouge_l,cider"),
        (sys.executable, "-c", OFFICIAL, results, references),
    ]
    ours, theirs = (min(process(*command).seconds for _ in range(3)) for command in commands)
    return Result(f"`threem score` on {what}, intervals included", ours, "pycocoevalcap", theirs)
