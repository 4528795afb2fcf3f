"""The report: one HTML file that needs no script and nothing from the network."""

import base64
import io
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import jinja2

from threem.data import Dataset, Row
from threem.data.locate import locate_photos
from threem.errors import PhotoError
from threem.evaluation.records import Item, Scores
from threem.evaluation.tables import FEW_STYLES, OVERALL, tables_of
from threem.files import write_file
from threem.photos.loading import load_photo
from threem.store.manifest import Provenance

EXAMPLES = 4  # of each kind, for each style
THUMBNAIL = 320


@dataclass(frozen=True)
class Curve:
    """A line over the epochs, with its points placed between 0 and 1."""

    title: str
    low: float
    high: float
    points: list[tuple[int, float, float, float]]  # epoch, value, x, y


def write_report(path: Path, system: str, scores: Scores, data: Dataset, training: Provenance | None = None) -> None:
    examples = _examples(scores)
    shown = [Row(item.image, "") for kinds in examples.values() for pairs in kinds.values() for item, _ in pairs]
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__ or "", "."), autoescape=True, trim_blocks=True)
    page = pages.get_template("report.html").render(
        system=system,
        data=data.path.resolve().name,
        scores=scores,
        tables=tables_of(scores),
        curves=_curves(training) if training else [],
        saved_epoch=training and training.epoch,
        examples=examples,
        photos={image: thumbnail(file) for image, file in locate_photos(data, shown).items() if file},
    )
    write_file(path, page)


def _examples(scores: Scores) -> dict[str, dict[str, list[tuple[Item, float | None]]]]:
    groups: defaultdict[str, list[tuple[Item, float | None]]] = defaultdict(list)
    for at, item in enumerate(scores.scored):
        name = OVERALL if len(scores.styles) > FEW_STYLES else item.style if scores.styles else ""
        groups[name].append((item, scores.scored_cider[at] if scores.scored_cider else None))
    examples = {}
    for name, pairs in sorted(groups.items()):
        ranked = sorted(pairs, key=lambda pair: -(pair[1] or 0))
        count = min(EXAMPLES, len(pairs) // 2)
        kinds = {"At random": random.Random(name).sample(pairs, min(EXAMPLES, len(pairs)))}
        if scores.scored_cider and count:
            kinds |= {"Best by CIDEr-D": ranked[:count], "Worst by CIDEr-D": ranked[: -count - 1 : -1]}
        examples[name] = kinds
    return examples


def _curves(training: Provenance) -> list[Curve]:
    curves = []
    for title, key in (("Training loss", "loss"), ("Validation CIDEr-D", "cider")):
        values = {epoch.epoch: value for epoch in training.history if (value := getattr(epoch, key)) is not None}
        if values:
            low = min(values.values())
            high = max(values.values())
            span = max(1, len(training.history) - 1)
            points = [(at, value, (at - 1) / span, (value - low) / (high - low or 1)) for at, value in values.items()]
            curves.append(Curve(title, low, high, points))
    return curves


def thumbnail(file: Path, side: int = THUMBNAIL) -> str | None:
    try:
        image = load_photo(file)
    except PhotoError:
        return None
    image.thumbnail((side, side))
    image.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()
