"""From matched captions and references to figures, style by style."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from threem.evaluation.plan import Plan
from threem.evaluation.records import LABELS, Figures, Item, Scores
from threem.metrics import overlap
from threem.metrics.fluency import TrigramModel, perplexity
from threem.metrics.meteor import meteor
from threem.metrics.overlap import References, Tokens
from threem.metrics.ptb import tokenise
from threem.metrics.spice import spice
from threem.metrics.statistics import Measure, compare, intervals
from threem.metrics.style import StyleJudge
from threem.metrics.variety import commonest_endings, variety

log = logging.getLogger(__name__)

JARS = {"meteor": meteor, "spice": spice}


@dataclass
class _System:
    """One writer's captions, and what is measured caption by caption."""

    captions: Sequence[Tokens]
    measures: dict[str, Measure]
    taken_for: list[str] = field(default_factory=list)


class _Judges:
    """Everything that is fitted on the training captions."""

    def __init__(self, plan: Plan, styles: Iterable[str]) -> None:
        self._metrics = plan.metrics
        self._corpus = {style: [tokenise(text) for text in texts] for style, texts in plan.corpus.items()}
        if plan.plain and self._corpus:  # captions that name no style serve every style
            self._corpus = dict.fromkeys(styles, self._corpus.popitem()[1])
        self._seen = {tuple(caption) for captions in self._corpus.values() for caption in captions}

    def system(self, captions: Sequence[Tokens], groups: Mapping[str, list[int]]) -> _System:
        """A style with no training captions gets NaN, which `_figures` reports as undefined."""
        system = _System(captions, {})
        judged = {style: members for style, members in groups.items() if style in self._corpus}
        if "cls" in self._metrics:
            styled = np.full(len(captions), np.nan)
            for style, members in judged.items():
                styled[members] = self._classifier.is_styled(style, [captions[at] for at in members])
            system.measures["cls"] = Measure.percent(styled)
            system.taken_for = self._classifier.likeliest(captions)
        if "ppl" in self._metrics:
            nlls = [(np.nan, 1)] * len(captions)
            for style, members in judged.items():
                for at in members:
                    nlls[at] = self._language_models[style].nll(captions[at])
            system.measures["ppl"] = perplexity(nlls)
        if self._corpus:
            system.measures["copied"] = Measure.percent(np.array([tuple(one) in self._seen for one in captions]))
        return system

    @cached_property
    def _classifier(self) -> StyleJudge:
        return StyleJudge(self._corpus)

    @cached_property
    def _language_models(self) -> dict[str, TrigramModel]:
        return {style: TrigramModel(captions) for style, captions in self._corpus.items()}


def measure(items: Sequence[Item], plan: Plan, *, by_style: bool, against: Sequence[Item] | None = None) -> Scores:
    """`against` holds another system's captions for the same items, in the same order."""
    references = [[tokenise(text) for text in item.references] for item in items]
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for at, item in enumerate(items):
        groups[item.style].append(at)
    judges = _Judges(plan, groups)
    systems = []
    for given in [items] if against is None else [items, against]:
        systems.append(judges.system([tokenise(item.caption) for item in given], groups))
        systems[-1].measures |= _relevance(systems[-1].captions, references, plan.metrics)
    people = judges.system([truths[0] for truths in references], groups)  # one a photo, like a system

    def weigh_cider(corpora: Iterable[list[int]]) -> None:
        for system in systems if "cider" in plan.metrics else ():
            system.measures["cider"] = _cider(system.captions, references, corpora)

    def figures(members: list[int]) -> Figures:
        _, photo = np.unique([items[at].image for at in members], return_inverse=True)
        measures = [{name: each.of(members).pooled(photo) for name, each in one.measures.items()} for one in systems]
        return _figures(members, int(photo.max()) + 1, systems[0], people, *measures)

    # Pooled, a photo in several styles would count as several documents and make its own words look common.
    everything = list(range(len(items)))
    repeats = len({item.image for item in items}) < len(items)
    weigh_cider(groups.values() if repeats else [everything])
    overall = figures(everything)
    ranked = np.nan_to_num(100 * systems[0].measures["cider"].lines[:, 0]) if "cider" in plan.metrics else np.zeros(0)
    ordered = sorted(groups, key=str.casefold) if by_style else []
    if len(ordered) > 1 and not repeats:  # otherwise it is weighed style by style already
        weigh_cider(groups.values())
    styles = {style: figures(groups[style]) if len(groups) > 1 else overall for style in ordered}
    notes = plan.notes + _notes(styles or {"": overall}, references)
    return Scores(overall, styles, plan.signature, notes, scored=tuple(items), scored_cider=tuple(ranked.tolist()))


def _cider(captions: Sequence[Tokens], references: References, corpora: Iterable[list[int]]) -> Measure:
    """Unlike the other metrics, CIDEr-D depends on which photos are scored together. One alone has none."""
    values = np.full(len(captions), np.nan)
    for members in corpora:
        if len(members) > 1:
            values[members] = overlap.cider_d([captions[at] for at in members], [references[at] for at in members])
    return Measure.percent(values)


def _relevance(captions: Sequence[Tokens], references: References, metrics: Sequence[str]) -> dict[str, Measure]:
    measures: dict[str, Measure] = {}
    if "bleu" in metrics:
        lines = overlap.bleu_statistics(captions, references)
        measures |= {f"bleu{order}": Measure(lines, partial(overlap.bleu, order=order)) for order in (1, 2, 3, 4)}
    if "rouge_l" in metrics:
        measures["rouge_l"] = Measure.percent(overlap.rouge_l(captions, references))
    for name in JARS:
        if name in metrics:
            log.info("Running the %s jar on %d captions.", LABELS[name], len(captions))
            measures[name] = JARS[name](captions, references)
    return measures


def _figures(
    members: list[int],
    photos: int,
    system: _System,
    people: _System,
    measures: Mapping[str, Measure],
    theirs: Mapping[str, Measure] | None = None,
) -> Figures:
    captions = [system.captions[at] for at in members]
    defined = {name: measures[name] for name in LABELS if name in measures and np.isfinite(measures[name].value)}
    scores = dict.fromkeys(measures) | {name: each.value for name, each in defined.items()} | variety(captions)
    human = {name: each.of(members).value for name, each in people.measures.items() if name in defined}
    return Figures(
        scores={name: scores[name] for name in LABELS if name in scores},
        photos=photos,
        empty=sum(not caption for caption in captions),
        intervals=intervals(defined) if photos > 1 else {},
        human=human | variety([people.captions[at] for at in members]),
        endings=commonest_endings(captions),
        confusion=_shares(system.taken_for, members),
        human_confusion=_shares(people.taken_for, members),
        against=compare(defined, {name: theirs[name] for name in defined}) if theirs else {},
        measures=defined,
    )


def _shares(taken_for: list[str], members: list[int]) -> dict[str, float]:
    counts = Counter(taken_for[at] for at in members if taken_for)
    return {style: 100 * count / len(members) for style, count in counts.most_common()}


def _notes(styles: Mapping[str, Figures], references: References) -> tuple[str, ...]:
    notes = []
    undefined = {name for figures in styles.values() for name, value in figures.items() if value is None}
    if "cider" in undefined:
        notes.append("CIDEr-D is undefined for one photo alone: it weighs n-grams by how rare they are among photos.")
    if undefined - {"cider"}:
        notes.append("cls and ppl are undefined for a style that has no training captions.")
    if empty := sum(figures.empty for figures in styles.values()):
        notes.append(f"{empty:,} results are empty once punctuation is dropped; they score 0.")
    if wordless := sum(not truth for truths in references for truth in truths):
        notes.append(f"{wordless:,} references hold only punctuation or emoji, so nothing can match them.")
    return tuple(notes)
