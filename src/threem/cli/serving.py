"""`serve`."""

import os
from argparse import Namespace
from contextlib import suppress

from threem.serving import server
from threem.writers.sources import find_source


def serve(args: Namespace) -> None:
    with suppress(KeyboardInterrupt):  # the usual way to stop
        token = args.token or os.environ.get("THREEM_TOKEN")
        server.serve(find_source(args.model, args.endpoint), args.host, args.port, token, args.device, args.precision)
