"""A real server on a free loopback port, in a thread of the test's process."""

import socket
import threading
import time
from contextlib import contextmanager

import uvicorn

from threem.serving.app import create_app
from threem.serving.batcher import Batcher
from threem.serving.limits import Limits
from threem.writers.sources import find_source


@contextmanager
def served(batcher, *, local=True, token=None, port=0, **limits):
    app = create_app(batcher, local=local, token=token, limits=Limits(**limits))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def batcher_of(**folders):
    return Batcher({name: find_source(folder) for name, folder in folders.items()}, "cpu", "fp32")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
