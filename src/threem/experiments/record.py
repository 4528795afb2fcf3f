"""`runs.json`: the data that a folder's runs were made on, and how each was made."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from threem.data import Dataset
from threem.errors import InputError
from threem.experiments.runs import RUNS, Trial
from threem.files import check_writable, write_file

RECORD = "runs.json"


class RunRecord:
    """A *recipe* is what was asked for. An entry holds it, and also all the settings that it came to."""

    def __init__(self, folder: Path, dataset: Dataset, planned: Iterable[Trial], overwrite: bool) -> None:
        self.folder = folder
        self.lock = FileLock(folder / ".lock")  # other processes may be making other runs in this folder
        self._fingerprint = dataset.fingerprint()
        self._overwrite = overwrite
        if not (folder / RECORD).exists():
            for name in (RECORD, "scores.json", "tables.md", *(self.captions(trial).name for trial in planned)):
                check_writable(folder / name, overwrite)
        self.reload()

    def reload(self) -> None:
        self.entries: dict[str, Any] = {}
        if not (self.folder / RECORD).exists():
            return
        try:
            content = json.loads((self.folder / RECORD).read_bytes())
            same = content["captions"] == self._fingerprint and isinstance(content["runs"], dict)
        except (ValueError, KeyError, TypeError):
            same = False
        if same:
            self.entries = content["runs"]
        elif not self._overwrite:
            raise InputError(f"{self.folder} holds runs on other data. Choose another folder, or pass --overwrite.")

    def captions(self, trial: Trial) -> Path:
        return self.folder / f"{trial.name}.jsonl"

    def has(self, trial: Trial) -> bool:
        return trial.name in self.entries and self.captions(trial).exists()

    def recipe(self, trial: Trial) -> dict[str, Any]:
        return {key: self.entries[trial.name].get(key) for key in ("train", "made elsewhere", "after")}

    def is_done(self, trial: Trial, recipe: Mapping[str, Any]) -> bool:
        """`overwrite` replaces only a run of another recipe, so a command that has it can go on where it stopped."""
        same = self.has(trial) and self.recipe(trial) == json.loads(json.dumps(recipe))
        if self.has(trial) and not (same or self._overwrite):
            raise InputError(
                f"{self.folder} holds a run {trial.name} with other settings. "
                "Choose another folder, or pass --overwrite."
            )
        return same

    def add(self, trial: Trial, entry: Mapping[str, Any]) -> None:
        with self.lock:
            self.reload()
            self.entries[trial.name] = entry
            content = {"captions": self._fingerprint, "runs": self.entries}
            write_file(self.folder / RECORD, json.dumps(content, indent=1) + "\n")

    def finished(self) -> dict[str, list[Trial]]:
        """Each run's trials. One with no seed in its name would repeat the first of those that have one."""
        trials = [trial for trial in map(Trial.named, self.entries) if self.has(trial)]
        runs = {}
        for run in RUNS:
            own = [trial for trial in trials if trial.run == run]
            if own:
                runs[run] = sorted(trial for trial in own if trial.seed is not None) or own
        return runs
