"""Measure threem beside what it replaces, and print a Markdown table. Run nothing else meanwhile."""

import argparse
from importlib import import_module
from pathlib import Path

from harness import machine

from threem.runtime import Runtime

NAMES = (
    "voices",
    "captioning",
    "first_caption",
    "teaching",
    "tagging",
    "runtimes",
    "paper_size",
    "scoring",
    "reading",
    "large_cache",
    "serving",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of photos")
    parser.add_argument("--count", type=int, default=100, help="how many of them to caption")
    parser.add_argument("-m", "--model", default="everyday", help="the model to measure (default: %(default)s)")
    parser.add_argument("--scored", type=Path, help="a folder with results.json and references.json, as in COCO")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()!r}")
    runtime = Runtime.choose(args.device, args.precision)
    print(f"{machine(runtime.device)}; {runtime.precision}\n\n| work | threem | against | ratio |\n|---|---|---|---|")
    for name in args.names or NAMES:
        for result in import_module(name).measure(args, runtime):
            print(result, flush=True)


if __name__ == "__main__":
    main()
