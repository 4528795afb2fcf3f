"""Add the dense captions that results/flickrstyle/dense_captions lacks, in parts of 100 photos.

Each part is written as soon as it is made, so the work can be stopped, committed and taken up on another machine.
On a machine with few cores, one single-threaded process a core is quickest:

    OMP_NUM_THREADS=1 python scripts/describe_flickrstyle.py DATA --shard 1 2 &
    OMP_NUM_THREADS=1 python scripts/describe_flickrstyle.py DATA --shard 2 2
"""

import argparse
import gzip
import json
from pathlib import Path

from threem.cli.console import console
from threem.data import read_data
from threem.data.dense_files import write_dense_captions
from threem.dataset_features import DatasetFeatures, MadeElsewhere
from threem.presets import make_config
from threem.runtime import Runtime

PARTS = Path(__file__).parents[1] / "results" / "flickrstyle" / "dense_captions"
SIZE = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="the FlickrStyle folder")
    parser.add_argument("--shard", nargs=2, type=int, default=(1, 1), metavar=("I", "N"))
    args = parser.parse_args()
    data, config = read_data(args.data), make_config(settings={"use_visual": False})
    images = list(dict.fromkeys(row.image for row in data.rows))
    for start in range(0, len(images), SIZE)[args.shard[0] - 1 :: args.shard[1]]:
        file, wanted = PARTS / f"{start:04}.json.gz", set(images[start : start + SIZE])
        known = json.loads(gzip.decompress(file.read_bytes())) if file.exists() else {}
        if rows := [row for row in data.rows if row.image in wanted and row.image not in known]:
            store = DatasetFeatures(data, rows, config, Runtime.choose(), MadeElsewhere())
            store.prepare()
            old = {image: entry["captions"] for image, entry in known.items()}
            write_dense_captions(file, old | {image: store[image].dense for image in store.images})
            print(f"Wrote {file.name}", flush=True)


if __name__ == "__main__":
    with console(quiet=False):
        main()
