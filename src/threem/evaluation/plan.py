"""Which metrics a run computes. One that cannot be is an error if it was asked for by name, and else a note."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from threem.data import Dataset
from threem.data.records import ALL
from threem.errors import ConfigError, DataError, InputError, suggest
from threem.metrics.meteor import check_meteor
from threem.metrics.spice import check_spice
from threem.metrics.statistics import RESAMPLES, SEED
from threem.metrics.style import check_judge
from threem.version import __version__

METRICS = ("bleu", "rouge_l", "cider", "meteor", "spice", "cls", "ppl")
_ALIASES = {"rouge": "rouge_l", "cider_d": "cider", **{f"bleu{gap}{n}": "bleu" for gap in ("", "_") for n in "1234"}}
_VERSIONS = {
    "cider": "cider:D,df=references",
    "meteor": "meteor:1.5",
    "spice": "spice:1.0,corenlp-3.6.0",
    "cls": "cls:logreg-1+2grams",
    "ppl": "ppl:trigram-mkn",
}


@dataclass(frozen=True)
class Plan:
    metrics: tuple[str, ...]
    corpus: dict[str, list[str]]  # each style's captions that cls, ppl and the share of copies rest on
    plain: bool  # the references name no styles
    signature: str
    notes: tuple[str, ...]


def make_plan(asked: Iterable[str] | str | None, data: Dataset, split: str) -> Plan:
    names = _names(asked)
    notes = []
    chosen = []
    # A data set that comes without its training split lends its other one.
    fitted_on = "train" if "train" in data.splits else next((s for s in data.splits if split not in (s, ALL)), None)
    corpus = style_corpus(data, fitted_on) if data.styled or data.own_splits or "ppl" in names else {}

    def needs(metric: str, styles: int) -> None:
        if len(corpus) < styles:
            kind = "in two styles or more " if styles > 1 else ""
            raise DataError(f"{metric} needs training captions {kind}to be fitted on, and {data.path} has none.")
        if metric == "cls":
            check_judge()

    checks: dict[str, Callable[[], object]] = {"meteor": check_meteor, "spice": check_spice}
    checks |= {"cls": lambda: needs("cls", 2), "ppl": lambda: needs("ppl", 1)}
    for metric in names or [name for name in METRICS if data.styled or name not in ("cls", "ppl")]:
        try:
            checks.get(metric, lambda: None)()
            chosen.append(metric)
        except InputError as error:
            if names:
                raise
            notes.append(str(error))
    if corpus and split in (ALL, fitted_on):
        notes.append("cls, ppl and copied rest on captions that are also references here, which flatters people.")
    parts = [f"threem:{__version__}", "tok:ptb-3.4.1", f"refs:{data.fingerprint()[:8]}", f"split:{split}"]
    parts += [_VERSIONS.get(metric, metric) for metric in chosen] + ([f"fit:{fitted_on}"] if corpus else [])
    signature = "|".join([*parts, f"bootstrap:{RESAMPLES},seed={SEED}"])
    return Plan(tuple(chosen), corpus, not data.styled, signature, tuple(notes))


def style_corpus(data: Dataset, split: str | None) -> dict[str, list[str]]:
    """Each style's captions: every photo's first, then every photo's second, and so on."""
    turns = []
    seen = Counter[tuple[str, str]]()
    for row in data.rows:
        if row.split == split and row.caption:
            seen[row.image, row.style] += 1
            turns.append((seen[row.image, row.style], row))
    corpus = defaultdict(list)
    for _, row in sorted(turns, key=lambda turn: turn[0]):
        corpus[row.style].append(row.caption)
    return dict(corpus)


def _names(asked: Iterable[str] | str | None) -> list[str]:
    words = re.findall(r"[^,\s]+", asked if isinstance(asked, str) else ",".join(asked or ()))
    names = {_ALIASES.get(name, name) for word in words for name in [word.lower().replace("-", "_")]}
    for unknown in sorted(names - set(METRICS)):
        raise ConfigError(f"Unknown metric {unknown!r}. {suggest(unknown, METRICS)}")
    return [metric for metric in METRICS if metric in names]
