"""What scoring takes and gives."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from threem.metrics.statistics import Comparison, Measure

LABELS = {
    **{f"bleu{order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr-D",
    "spice": "SPICE",
    "cls": "cls %",
    "ppl": "ppl",
    "unique_words": "unique words",
    "distinct": "distinct %",
    "copied": "copied %",
    "top_endings": "top endings %",
}


@dataclass(frozen=True)
class Item:
    """The unit of scoring: one photo in one style."""

    image: str
    style: str
    caption: str
    references: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Figures(Mapping[str, float | None]):
    """One style's scores by key, such as `figures["cider"]`. None means undefined, and a note says why."""

    scores: dict[str, float | None]
    photos: int
    empty: int  # results with no words
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    human: dict[str, float] = field(default_factory=dict)  # what the references themselves reach
    endings: list[tuple[str, int]] = field(default_factory=list)
    confusion: dict[str, float] = field(default_factory=dict)  # the share of the captions taken for each style
    human_confusion: dict[str, float] = field(default_factory=dict)
    against: dict[str, Comparison] = field(default_factory=dict)
    measures: dict[str, Measure] = field(default_factory=dict, repr=False)  # photo by photo, for further tests

    def __getitem__(self, key: str) -> float | None:
        return self.scores[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def as_dict(self) -> dict[str, Any]:
        others = asdict(replace(self, scores={}, measures={}))
        return self.scores | {key: value for key, value in others.items() if value != {}}


@dataclass(frozen=True)
class Scores(Mapping[str, float | None]):
    """`styles` is empty where the references have none. `scores["cider"]` reads `overall`, which pools all styles."""

    overall: Figures
    styles: dict[str, Figures]
    signature: str
    notes: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # photos that `evaluate` could not find or read
    scored: tuple[Item, ...] = field(default=(), repr=False)
    scored_cider: tuple[float, ...] = field(default=(), repr=False)  # each one's CIDEr-D, where it was computed

    def __getitem__(self, key: str) -> float | None:
        return self.overall[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.overall)

    def __len__(self) -> int:
        return len(self.overall)

    def as_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        body = self.overall.as_dict()
        if self.styles:
            body = {"styles": {name: figures.as_dict() for name, figures in self.styles.items()}, "overall": body}
        return body | {"signature": self.signature, "notes": list(self.notes)}
