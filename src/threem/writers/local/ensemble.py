"""The writer for several saved models at once: each proposes captions, and the one that most agree with is kept."""

from collections.abc import Iterable, Sequence

from threem.config import DecodingConfig
from threem.decoding.consensus import agreement
from threem.errors import ConfigError, PhotoError
from threem.request import Request
from threem.text.styles import FACTUAL
from threem.writers.base import Draft, PhotoRequest, Writer
from threem.writers.capabilities import Capabilities
from threem.writers.local.styled import StyledWriter

BEAM = 6  # each model proposes so many captions
FACTUAL_VOTES = 2  # for each of the first model's plain captions, which are the surest of what the photo shows
MIN_STYLE = 1.0  # the log-likelihood ratio that a caption needs, at strength 1


class EnsembleWriter(Writer):
    """The last model judges style: a caption has it if it is likelier in that style than in the neutral one."""

    def __init__(self, members: Sequence[StyledWriter], capabilities: Capabilities) -> None:
        self._members = [member.undamped() for member in members]
        self.capabilities = capabilities
        self.default_decoding = DecodingConfig(beam=BEAM)
        self.batch_size = members[0].batch_size

    def draft(self, requests: Sequence[PhotoRequest], options: DecodingConfig) -> list[list[Draft] | PhotoError]:
        if options.sample:
            raise ConfigError("An ensemble searches, and cannot sample. Name one of its models alone.")
        search = options.model_copy(update={"n": max(options.beam, options.n), "strength": 1.0})
        first, *others = self._members
        plain = {id(one.photo): Request(one.photo, FACTUAL) for one in requests if FACTUAL in first.capabilities.styles}
        from_first = first.draft([*requests, *plain.values()], search)
        descriptions = dict(zip(plain, from_first[len(requests) :], strict=True))
        proposals = [from_first[: len(requests)], *(member.draft(requests, search) for member in others)]

        results: list[list[Draft] | PhotoError] = []
        for request, *proposed in zip(requests, *proposals, strict=True):
            described = descriptions.get(id(request.photo), [])
            if errors := [one for one in (*proposed, described) if isinstance(one, PhotoError)]:
                results.append(errors[0])
                continue
            candidates = [draft for drafts in proposed for draft in drafts]
            assert isinstance(described, list)
            results.append(self._ranked(request, candidates, described, options)[: options.n])
        return results

    def _ranked(
        self, request: PhotoRequest, candidates: list[Draft], described: list[Draft], options: DecodingConfig
    ) -> list[Draft]:
        """Those with enough style come first, by agreement. The rest follow, by how little they lack."""
        texts = [draft.text for draft in candidates]
        agreements = agreement(texts, texts + FACTUAL_VOTES * [draft.text for draft in described])
        lacks = [0.0] * len(texts)
        strength = _strength(options)
        if strength and request.voice in self.capabilities.strengths:
            ratios = self._members[-1].style_ratios(request, texts)
            lacks = [max(0.0, strength * MIN_STYLE - ratio) for ratio in ratios]
        order = sorted(range(len(texts)), key=lambda at: (not candidates[at].finished, lacks[at], -agreements[at]))
        different: dict[str, Draft] = {}
        for at in order:
            different.setdefault(texts[at], candidates[at])
        return list(different.values())

    def score_settings(self, options: DecodingConfig, styles: Iterable[str]) -> list[str]:
        at_strength = options.but(strength=_strength(options))
        return [f"ensemble:{len(self._members)}", *self._members[-1].score_settings(at_strength, styles)]

    def warm_up(self) -> None:
        for member in self._members:
            member.warm_up()

    def _check_strength(self) -> None:
        if not self.capabilities.strengths:
            super()._check_strength()


def _strength(options: DecodingConfig) -> float:
    return 1.0 if options.strength is None else options.strength
