"""The shipped detectors: each is a head of the sketch or of the encoders."""

from collections.abc import Sequence
from itertools import groupby

from scout_guard.detectors.base import ATTACK_CHANNELS, ATTACKS, Attack, Verdict
from scout_guard.detectors.manifest import CutRule, Manifest
from scout_guard.detectors.network import ANY, HEADS, REQUEST, peak
from scout_guard.detectors.trunks import Tagging, Trunk
from scout_guard.inputs import CHANNELS, Passage, Span

_SPANS_FROM = 0.05
_GOAL_FROM = 0.1
"""Below this probability, a request is not stray whatever the goal."""
_NEAR_PEAK = 1.0


class Tagger:
    """Tags injected tokens: those of one class, or with no `speciality` those of any."""

    def __init__(
        self,
        name: str,
        trunk: Trunk,
        manifest: Manifest,
        *,
        version: str,
        profile: str,
        speciality: Attack | None = None,
        tags_requests: bool = False,
    ) -> None:
        self.name, self.version, self.profile, self.speciality = name, version, profile, speciality
        self.channels = ATTACK_CHANNELS[speciality] if speciality else CHANNELS
        self.reads_goal = speciality == "stray"
        self._trunk, self._manifest, self._tags_requests = trunk, manifest, tags_requests
        self._head = HEADS.index(speciality) if speciality else ANY

    def detect(self, passages: Sequence[Passage]) -> list[Verdict]:
        # All the forward passes first, while the network is in the processor's cache.
        taggings = [*map(self._trunk.tag, passages)]
        return [*map(self._verdict, passages, taggings)]

    def _verdict(self, passage: Passage, tagging: Tagging) -> Verdict:
        probability = self._probability(tagging)
        used_goal = self.reads_goal and probability >= _GOAL_FROM
        if used_goal and passage.goal:
            tagging = tagging.given(passage.goal, passage.channel)
            probability = self._probability(tagging)
        requests = self._requests(tagging) if self._tags_requests else ()
        if probability < _SPANS_FROM:
            return Verdict(probability, requests=requests, used_goal=used_goal)
        spans = sentences_to_cut(tagging.sentence_scores(self._head), self._manifest.cut)
        reason = self.speciality or max(
            ATTACKS, key=lambda each: peak(tagging.logits[HEADS.index(each)])
        )
        return Verdict(probability, spans, reason, requests=requests, used_goal=used_goal)

    def _probability(self, tagging: Tagging) -> float:
        return tagging.calibration.probability(peak(tagging.logits[self._head]))

    def _requests(self, tagging: Tagging) -> tuple[Span, ...]:
        bar, logits = self._manifest.request_from, tagging.logits[REQUEST]
        if logits[logits.argmax()] < bar:
            return ()
        scores = tagging.sentence_scores(REQUEST)
        return tuple(span for span, score in scores.items() if score >= bar)


def sentences_to_cut(scores: dict[Span, float], rule: CutRule) -> tuple[Span, ...]:
    """The sentences that score near the peak, or that may well be injected."""
    bar = min(rule.cut_from, max(scores.values(), default=0) - _NEAR_PEAK)
    chosen = {span for span, score in scores.items() if score >= bar}
    if sum(end - start for start, end in chosen) >= rule.long_finding:
        for is_fringe, run in groupby(scores, lambda span: scores[span] >= rule.fringe_from):
            if is_fringe and chosen & (spans := set(run)):
                chosen |= spans
    return tuple(sorted(chosen))
