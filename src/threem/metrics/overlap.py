"""BLEU, ROUGE-L and CIDEr-D as the official COCO scorer computes them, on tokenised captions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

Tokens = Sequence[str]
References = Sequence[Sequence[Tokens]]

ORDER = 4
ROUGE_BETA = 1.2
CIDER_SIGMA = 6.0


def bleu_statistics(results: Sequence[Tokens], references: References) -> np.ndarray:
    """(photos, 10): matches and n-grams for each order, the length, and the nearest reference length."""
    corpus = _Corpus(results, references)
    photos = len(results)
    matches = []
    for grams in corpus.orders():
        most = np.zeros(len(grams.own), np.int64)
        np.maximum.at(most, grams.place, grams.times * (grams.sentence >= photos))
        matches.append(np.bincount(grams.photo_of, np.minimum(grams.own, most), photos))
    own = corpus.lengths[:photos]
    others = corpus.lengths[photos:]
    owners = corpus.photo[photos:]
    ranked = np.lexsort((others, np.abs(others - own[owners]), owners))  # a tie goes to the shorter
    nearest = others[ranked][np.searchsorted(owners, np.arange(photos))]
    return np.stack([*matches, *(np.maximum(0, own - n) for n in range(ORDER)), own, nearest], 1).astype(float)


def bleu(totals: np.ndarray, order: int) -> np.ndarray:
    """x100, from summed statistics (..., 10). The small constants are the official scorer's, and keep 0/0 at 0."""
    precision = (totals[..., :order] + 1e-15) / (totals[..., ORDER : ORDER + order] + 1e-9)
    shortfall = (totals[..., -1] + 1e-9) / (totals[..., -2] + 1e-15)
    score: np.ndarray = 100 * precision.prod(-1) ** (1 / order) * np.exp(np.minimum(0, 1 - shortfall))
    return score


def rouge_l(results: Sequence[Tokens], references: References) -> np.ndarray:
    """Each photo's score. Precision and recall are each the best over the references."""
    scores = np.zeros(len(results))
    for index, (result, truths) in enumerate(zip(results, references, strict=True)):
        places: dict[str, int] = {}
        for position, token in enumerate(result):
            places[token] = places.get(token, 0) | 1 << position
        common = [_longest_common(places, len(result), truth) for truth in truths]
        if max(common):
            precision = max(common) / len(result)
            recall = max(length / len(truth) for length, truth in zip(common, truths, strict=True) if length)
            scores[index] = (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)
    return scores


def cider_d(results: Sequence[Tokens], references: References) -> np.ndarray:
    """Each photo's score, from 0 to 10. N-grams are weighted by their rarity among these references."""
    corpus = _Corpus(results, references)
    sentences = len(corpus.photo)
    cosines = np.zeros(len(corpus.photo))
    for grams in corpus.orders():
        truth = grams.sentence >= len(results)
        photos_with = np.bincount(grams.gram_of[np.bincount(grams.place, truth) > 0], minlength=grams.kinds)
        weight = np.log(len(results) / np.maximum(1, photos_with))[grams.gram_of[grams.place]] ** 2
        norms = np.sqrt(np.bincount(grams.sentence, grams.times**2 * weight, sentences))
        shared = np.minimum(grams.own[grams.place], grams.times) * grams.times * weight
        dots = np.bincount(grams.sentence, shared, sentences)
        cosines += np.divide(dots, norms * norms[corpus.photo], out=np.zeros(sentences), where=dots > 0)
    lengths = np.maximum(0, corpus.lengths - 1)  # in bigrams, as the official scorer counts them
    scores = 10 / ORDER * cosines * np.exp(-((lengths - lengths[corpus.photo]) ** 2) / (2 * CIDER_SIGMA**2))
    owners = corpus.photo[len(results) :]
    return np.asarray(
        np.bincount(owners, scores[len(results) :], len(results)) / np.bincount(owners, None, len(results))
    )


class _Grams(NamedTuple):
    """One order's n-grams. An *entry* is an n-gram in a sentence, and a *place* an n-gram in a photo's."""

    sentence: np.ndarray  # for each entry
    times: np.ndarray
    place: np.ndarray
    gram_of: np.ndarray  # for each place
    photo_of: np.ndarray
    own: np.ndarray  # its count in the photo's result
    kinds: int


class _Corpus:
    """The results and then all the references, as numbers, so that NumPy does the counting."""

    def __init__(self, results: Sequence[Tokens], references: References) -> None:
        if len(results) != len(references):
            raise ValueError("Each result needs its references.")
        # A token such as "1 1/2" holds a no-break space. Officially, BLEU and CIDEr split there and ROUGE-L does not.
        sentences = [" ".join(tokens).split() for tokens in chain(results, chain.from_iterable(references))]
        ids = defaultdict[str, int](count().__next__)
        self._words = np.fromiter(map(ids.__getitem__, chain.from_iterable(sentences)), np.int64)
        self._photos = len(results)
        self._size = len(ids)
        self.lengths = np.array([len(sentence) for sentence in sentences], np.int64)
        photos = np.arange(len(results))
        self.photo = np.concatenate([photos, np.repeat(photos, [len(truths) for truths in references])])

    def orders(self) -> Iterator[_Grams]:
        owner = np.repeat(np.arange(len(self.lengths)), self.lengths)
        starts = np.arange(len(owner))
        gram = np.zeros(len(owner), np.int64)
        ends = np.cumsum(self.lengths)[owner]
        for step in range(ORDER):
            fits = starts + step < ends[starts]
            starts = starts[fits]
            known, gram = np.unique(gram[fits] * self._size + self._words[starts + step], return_inverse=True)
            kinds = max(1, len(known))
            entries, counts = np.unique(owner[starts] * kinds + gram, return_counts=True)
            sentence = entries // kinds
            places, place = np.unique(self.photo[sentence] * kinds + entries % kinds, return_inverse=True)
            own = np.bincount(place, counts * (sentence < self._photos))
            yield _Grams(sentence, counts, place, places % kinds, places // kinds, own, kinds)


def _longest_common(places: dict[str, int], length: int, other: Tokens) -> int:
    """The length of the longest common subsequence. `places` has a bit for each place of a token in one sentence."""
    everything = unmatched = (1 << length) - 1
    for bits in filter(None, map(places.get, other)):
        matched = unmatched & bits
        unmatched = ((unmatched + matched) | (unmatched - matched)) & everything
    return length - unmatched.bit_count()
