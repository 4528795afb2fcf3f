"""The runs. Each architecture's settings are its defaults, so `threem train --arch` gives the same model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAIN = "3m"  # every other run is tested against it
SELF_CRITICAL = {"self_critical_epochs": 1, "self_critical_rate": 2e-4, "batch_size": 64}
_CRITICAL = re.compile("self.critical.epochs")


@dataclass(frozen=True)
class Run:
    label: str
    arch: str
    fixed: dict[str, Any] = field(default_factory=dict)
    after: str | None = None  # the run whose model it trains on, self-critically
    paired: bool = True  # it saw styled captions with their photos
    rewarded: bool = False  # CIDEr-D steered its training
    shuffled_text: bool = False  # each photo has another's dense captions

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """With a user's. They apply to every run, so they must not make a plain one self-critical."""
        kept = {key: value for key, value in given.items() if self.rewarded or not _CRITICAL.search(key)}
        return (SELF_CRITICAL if self.after else {}) | kept | self.fixed


RUNS = {
    MAIN: Run("3M", "3m"),
    "3m-no-style": Run("3M, no style", "3m", {"use_style": False}),
    "3m-no-text": Run("UpDown (3M, no text features)", "3m", {"use_text": False}),
    "3m-no-visual": Run("3M, no visual features", "3m", {"use_visual": False}),
    "3m-scst": Run("3M, self-critical", "3m", {"epochs": 0}, after=MAIN, rewarded=True),
    "updown-scst": Run("UpDown, self-critical", "3m", {"epochs": 0, "use_text": False}, "3m-no-text", rewarded=True),
    "stylenet": Run("StyleNet", "stylenet", paired=False),
    "sf-lstm": Run("SF-LSTM", "sf-lstm"),
    "mscap": Run("MSCap", "mscap", paired=False),
    "memcap": Run("MemCap", "memcap", paired=False, rewarded=True),
    "vlm": Run("SmolVLM with LoRA", "vlm"),
    "3m-shuffled-text": Run("3M, another photo's text", "3m", shuffled_text=True),
}


class Trial(NamedTuple):
    """One training of a run. Without `--seeds`, its files have no seed in their names."""

    run: str
    seed: int | None = None

    @classmethod
    def named(cls, name: str) -> "Trial":
        run, _, seed = name.partition(".")
        return cls(run, int(seed) if seed.isdecimal() else None)

    @property
    def name(self) -> str:
        return self.run if self.seed is None else f"{self.run}.{self.seed}"

    @property
    def source(self) -> "Trial | None":
        """The trial whose model it trains on."""
        after = RUNS[self.run].after
        return Trial(after, self.seed) if after else None
