"""Optional dependencies."""

from importlib.util import find_spec

from threem.errors import SetupError


def require_extra(extra: str, task: str, *modules: str) -> None:
    if not all(find_spec(module) for module in modules):
        raise SetupError(f'{task} needs the extra "{extra}": run pip install ".[{extra}]" in threem\'s folder.')
