"""Which of a prompted model's candidates is the best."""

from dataclasses import dataclass

from threem.decoding.interface import Hypothesis
from threem.request import Request
from threem.store.manifest import Style
from threem.text.lengths import fits
from threem.text.notes import coverage, wrong_names
from threem.text.words import DANGLING, plain_words, repeats_a_trigram, split_words

# Each is added to the reward, which is a logit.
LOGPROB_WEIGHT = 6.0  # chosen on the validation photos
SUBJECT_BONUS = 3.0  # for naming something of the scene
NOTE_WEIGHT = 6.0  # times the share of the note's words that it has
HABIT_BONUS = 4.0  # for each of a taught voice's phrases

MAX_KEYWORDS = 4  # besides the note's. Each further one is more often wrong


@dataclass(frozen=True)
class Brief:
    """A request, with all that is known before its caption is written."""

    request: Request[int]
    style: Style | None  # None: the voice is a description
    scene: str
    max_words: int | None  # as the user asked
    block_trigrams: bool

    @property
    def note(self) -> str:
        """A taught voice's signature is worked in like any other note."""
        signature = self.style.signature if self.style else ()
        return ", ".join(filter(None, [*(one for one in signature if one not in self.request.note), self.request.note]))

    @property
    def ending(self) -> str:
        return self.style.ending if self.style else ""

    def fits(self, text: str) -> bool:
        return fits(text, self.max_words, self.request.frame.room)


@dataclass(frozen=True)
class Candidate:
    text: str
    logprob: float
    finished: bool  # it is whole, and fits
    faults: int  # wrong names, and the like
    score: float

    @property
    def acceptable(self) -> bool:
        return self.finished and not self.faults


def candidate_of(body: str, hypothesis: Hypothesis, brief: Brief) -> Candidate:
    """`body` is the hypothesis as text."""
    if brief.request.voice == "keywords":
        body = _keywords(body, brief)
    tags = brief.ending.split()
    text = " ".join([*(word for word in body.split() if word not in tags), *tags])
    words = plain_words(body)
    whole = bool(words) and words[-1] not in DANGLING and (hypothesis.finished or brief.request.voice == "keywords")
    faults = (
        len(wrong_names(text, brief.note))
        + _invents_tags(text, brief)
        + (brief.block_trigrams and repeats_a_trigram(words))
    )
    score = hypothesis.reward + LOGPROB_WEIGHT * _likelihood(hypothesis, brief)
    score += SUBJECT_BONUS * (coverage(body, brief.scene) > 0)
    score += NOTE_WEIGHT * coverage(text, brief.note)
    score += HABIT_BONUS * sum(habit in text for habit in (brief.style.habits if brief.style else ()))
    return Candidate(text, hypothesis.logprob, whole and brief.fits(text), faults, score)


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    """The different ones, the best first. Beam search's hypotheses all have a reward of 0."""
    best_first = sorted(candidates, key=lambda one: (not one.finished, one.faults, -one.score))
    different: dict[str, Candidate] = {}
    for one in best_first:
        different.setdefault(one.text, one)
    return list(different.values())


def _likelihood(hypothesis: Hypothesis, brief: Brief) -> float:
    if brief.request.voice == "title" and not brief.note:  # the sum prefers a short title, which is more often true
        return hypothesis.total_logprob
    return hypothesis.logprob


def _keywords(text: str, brief: Brief) -> str:
    """As many as fit, the note's first. One that holds an earlier one, or is part of it, is a repeat."""
    different: dict[frozenset[str], str] = {}
    for keyword in f"{brief.note},{text}".split(","):
        stems = frozenset(word.removesuffix("s").removesuffix("e") for word in keyword.strip(" .").casefold().split())
        if stems and not any(stems <= earlier or earlier <= stems for earlier in different):
            different[stems] = keyword.strip(" .")
    noted = len([part for part in brief.note.split(",") if part.strip()])
    kept = list(different.values())[: noted + MAX_KEYWORDS]
    while len(kept) > 1 and not brief.fits(", ".join(kept)):
        kept.pop()
    return ", ".join(kept)


def _invents_tags(text: str, brief: Brief) -> bool:
    """Where a hashtag is given, another is most likely a garbled copy of it."""
    given = {word for word in split_words(f"{brief.note} {brief.ending}") if word[0] in "#@"}
    return bool(given) and any(word[0] in "#@" and word not in given for word in split_words(text))
