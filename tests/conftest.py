import json
import os
from pathlib import Path

import pytest
from chat_server import chat_server
from hypothesis import settings
from tiny_base import make_base
from tiny_prompted import make_prompted
from toy import TINY, make_toy

import threem
from threem.cli import main
from threem.metrics.java import tools_folder
from threem.training import loop
from threem.training.trainer import StageTrainer

pytest_plugins = ["browsing", "tagging"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("THREEM_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Features start from nothing. What `threem setup` fetched is shared."""
    tools, cache = tools_folder(), tmp_path_factory.mktemp("cache")
    if tools.is_dir():
        (cache / "tools").symlink_to(tools)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THREEM_CACHE", str(cache))
        patch.setenv("THREEM_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("THREEM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data sets are not here; THREEM_TEST_DATA names their folder")
    return SHARED


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return make_toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def toy_model(toy, tmp_path_factory):
    output = tmp_path_factory.mktemp("model")
    return threem.train(toy.table, output, epochs=12, settings=TINY, **toy.elsewhere).path


@pytest.fixture
def break_off(monkeypatch):
    """Interrupt the next run at a step, with a checkpoint just before it."""

    def at(step):
        update = StageTrainer.update

        def breaking(*arguments):
            if arguments[-1] == step:
                monkeypatch.setattr(StageTrainer, "update", update)
                raise KeyboardInterrupt
            return update(*arguments)

        monkeypatch.setattr(loop, "SAVE_EVERY", -1)
        monkeypatch.setattr(StageTrainer, "update", breaking)

    return at


class Outcome:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys):
    """Run a command in this process."""

    def run(*arguments):
        capsys.readouterr()
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return str(make_base(tmp_path_factory.mktemp("base")))


@pytest.fixture(scope="session")
def seeing_model(toy, base, tmp_path_factory):
    """A 3M that reads raw photos in no time, because its describer is the tiny base."""
    settings = TINY | {"describer": base, "backbone": "describer"}
    return threem.train(toy.table, tmp_path_factory.mktemp("seeing"), epochs=8, settings=settings).path


@pytest.fixture(scope="session")
def prompted_model(toy, base, tmp_path_factory):
    return make_prompted(base, toy.folder, tmp_path_factory.mktemp("prompted"))


@pytest.fixture
def server():
    with chat_server() as server:
        yield server
