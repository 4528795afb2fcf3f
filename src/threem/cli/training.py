"""`train` and `extract`."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import threem
from threem.cli.console import as_argument
from threem.cli.parser import picked
from threem.data import DataOptions, read_data
from threem.errors import ConfigError
from threem.features.dataset import DatasetFeatures, PrecomputedFeatures
from threem.features.dense_files import write_dense_captions
from threem.files import check_writable
from threem.presets import make_config
from threem.runtime import Runtime

log = logging.getLogger(__name__)


def train(args: Namespace) -> Sequence[str]:
    options = picked(args, "arch", "preset", "epochs", "seed", "config", "images", "style", "encoding", "overwrite")
    options |= picked(args, "features", "dense_captions", "start_from", "device", "precision")
    result = threem.train(args.data, args.output, settings=dict(args.set), columns=dict(args.column), **options)
    folder = as_argument(result.path)
    log.info("Epoch %d is saved. Try it: threem caption PHOTO -m %s", result.best_epoch, folder)
    return result.skipped


def extract(args: Namespace) -> Sequence[str]:
    config = make_config(args.arch, args.preset, args.config, dict(args.set), features_elsewhere=bool(args.features))
    if args.output:
        check_writable(Path(args.output), args.overwrite)
        if not config.model.use_text:
            raise ConfigError("With model.use_text off, there are no dense captions for --output.")
    data = read_data(args.data, DataOptions(args.images, dict(args.column), args.style, args.encoding)).announced()
    index, count = args.shard
    share = set(list(dict.fromkeys(row.image for row in data.rows))[index - 1 :: count])
    if not share:
        log.info("Shard %d/%d has no photos.", index, count)
        return ()
    rows = [row for row in data.rows if row.image in share]
    runtime = Runtime.choose(args.device, args.precision)
    store = DatasetFeatures(data, rows, config, runtime, PrecomputedFeatures(args.features, args.dense_captions))
    store.prepare()
    if args.output:
        write_dense_captions(Path(args.output), {image: store[image].dense for image in store.images})
    log.info("The cache holds the features of %d photos.", len(store.images))
    return store.skipped
