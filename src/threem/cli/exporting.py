"""`export`."""

import logging
from argparse import Namespace
from pathlib import Path

from threem.errors import first_few
from threem.store.manifest import find_model
from threem.store.peft import export_peft
from threem.store.saved import Model

log = logging.getLogger(__name__)


def export(args: Namespace) -> None:
    if left_out := export_peft(Model.load(find_model(args.model)), Path(args.output), args.overwrite):
        log.warning("peft cannot express a taught style, so these are left out: %s.", first_few(left_out))
    log.info("Saved the adapter in %s.", args.output)
