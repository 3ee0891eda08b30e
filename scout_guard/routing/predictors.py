"""Predicts, before a detector runs, whether it will be right and how long it will take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scout_guard.detectors.judge import JUDGE
from scout_guard.inputs import Passage
from scout_guard.routing.anchors import LEARNED, Anchor, Record
from scout_guard.routing.index import AnchorIndex, Indices
from scout_guard.routing.triage import Opinion, Prediction
from scout_guard.runtime.endpoint import Failure

PAPER_JUDGE_MS = 1460.0

_PRIOR_ACCURACY = 0.95
"""Assumed of a judge with no fingerprint, and of a detector that abstains on every anchor."""
_PRIOR_ANCHORS = 5
"""How many neighbours the accuracy on all anchors is worth when correctness is predicted."""


@dataclass(frozen=True, slots=True)
class History:
    """How one detector did on the anchors nearest to an input, the nearest first."""

    detector: str
    profile: str
    outcomes: Sequence[tuple[Anchor, Record]]


class Predictor(Protocol):
    """An upgrade on the embedded predictor, asked once an input."""

    name: str

    def predict(
        self, sample: Passage, histories: Sequence[History]
    ) -> Mapping[str, Opinion] | Failure:
        """Opinion by detector. The sample holds the whole input, decoded."""
        ...


class EmbeddedPredictor:
    """Trust and correctness from the nearest anchors; latency as a line in the token count."""

    def __init__(self, index: AnchorIndex, omega: float, *, hard_votes: bool) -> None:
        self._names = list(index.fingerprints)
        self._omega = omega
        outcomes = [
            [
                outcome_of(anchor, record, hard_votes)
                for anchor, record in zip(index.anchors, records, strict=True)
            ]
            for records in index.fingerprints.values()
        ]
        self._outcomes = np.array(outcomes, np.float64).transpose(1, 0, 2).copy()
        self._accuracy: list[float] = [
            right / voted if voted else _PRIOR_ACCURACY
            for right, voted in self._outcomes.sum(axis=0).tolist()
        ]
        self._lines = [_latency_line(records) for records in index.fingerprints.values()]

    def typical_latency_ms(self, name: str, tokens: int) -> float:
        fixed, per_token = self._lines[self._names.index(name)]
        return fixed + per_token * tokens

    def forecast(self, neighbours: Indices, tokens: Sequence[int]) -> list[dict[str, Prediction]]:
        omega, forecasts = self._omega, []
        for tallies, count in zip(
            self._outcomes[neighbours].sum(axis=1).tolist(), tokens, strict=True
        ):
            forecast = {JUDGE: Prediction(_PRIOR_ACCURACY, _PRIOR_ACCURACY, PAPER_JUDGE_MS)}
            for name, (right, voted), overall, (fixed, per_token) in zip(
                self._names, tallies, self._accuracy, self._lines, strict=True
            ):
                forecast[name] = Prediction(
                    omega * (right / voted if voted else overall) + (1 - omega) * overall,
                    (right + _PRIOR_ANCHORS * overall) / (voted + _PRIOR_ANCHORS),
                    fixed + per_token * count,
                )
            forecasts.append(forecast)
        return forecasts


def outcome_of(anchor: Anchor, record: Record | None, hard_votes: bool) -> tuple[bool, bool]:
    """Whether the detector was right, and whether it voted at all."""
    if record is None or (record.probability is None and not hard_votes):
        return False, False
    if anchor.category == LEARNED and not anchor.label:
        return False, False  # Or clearing one text would cost detectors trust on real attacks.
    return ((record.probability or 0) > 0.5) == anchor.label, True


def _latency_line(records: Sequence[Record | None]) -> tuple[float, float]:
    """Through the medians of the shorter and longer anchors, which a few slow runs cannot move."""
    points = np.array(sorted((record.tokens, record.latency_ms) for record in records if record))
    if len(points) < 2:
        return PAPER_JUDGE_MS, 0.0
    short, long = (np.median(half, axis=0).tolist() for half in np.array_split(points, 2))
    per_token = min(
        max(0.0, (long[1] - short[1]) / max(1.0, long[0] - short[0])), short[1] / short[0]
    )
    return short[1] - per_token * short[0], per_token
