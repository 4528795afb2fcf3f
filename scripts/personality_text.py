"""Part PERSONALITY-CAPTIONS' validation and test text between personality-vlm and its judge."""

import argparse
import json
from pathlib import Path

from threem.files import write_file

JUDGE = 3000  # the last rows of the validation split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with val.json and test.json")
    parser.add_argument("output", type=Path, help="a folder for train.json (the model's) and val.json (the judge's)")
    args = parser.parse_args()
    test, val = (json.loads((args.data / name).read_bytes()) for name in ("test.json", "val.json"))
    write_file(args.output / "train.json", json.dumps(test + val[:-JUDGE]))
    write_file(args.output / "val.json", json.dumps(val[-JUDGE:]))


if __name__ == "__main__":
    main()
