"""Make a trained model the bundled personality-vlm: store it as int8, with the decoding defaults that were chosen."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from threem.bundle.manifest import BUNDLED
from threem.bundle.saved import Model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--decoding", type=json.loads, required=True, help='such as {"beam": 1, "strength": 2}')
    args = parser.parse_args()
    model = Model.load(args.model)
    config = model.manifest.config
    manifest = model.manifest.but(config=config.but(decoding=config.decoding.but(**args.decoding)))
    replace(model, manifest=manifest).save(BUNDLED / "personality-vlm", int8=True)


if __name__ == "__main__":
    main()
