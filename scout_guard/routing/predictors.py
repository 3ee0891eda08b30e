"""Predicts, before a detector runs, whether it will be right and how long it will take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from scout_guard.inputs import Passage
from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.arrays import Floats, Indices, Mask, log_odds, logistic
from scout_guard.routing.fingerprints import Fingerprint
from scout_guard.routing.index import NEIGHBOURS, Neighbours
from scout_guard.runtime.endpoint import Failure

PAPER_JUDGE_MS = 1460.0

_PRIOR_ACCURACY = 0.95
"""Assumed of a judge with no fingerprint, and of a detector that abstains on every anchor."""
_PRIOR_COUNTS = (5, 5, 5, 1e-12)
"""How many neighbours the accuracy on all anchors is worth: in the three estimates of correctness,
and in that of trust, where it only stands in if there is no record."""
_MIN_VOTES = 50
"""With fewer votes on the anchors, a detector is unlike those that the weights were fitted on."""
_RANK_WEIGHTS = np.stack([np.ones(NEIGHBOURS), 3 / np.arange(1, NEIGHBOURS + 1)])
"""Two ways to count the neighbours: all alike, and the nearest most."""


class Predictions(NamedTuple):
    """A row for each window, and a column for each detector, with the judge's last."""

    trust: Floats
    correctness: Floats
    latency_ms: Floats


class Opinion(NamedTuple):
    """An LLM predictor's view of one detector on one input."""

    is_right: bool
    latency_ms: float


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
        """Opinions by detector. The sample holds the whole input, decoded."""
        ...


class EmbeddedPredictor:
    """Trust and correctness from the nearest anchors' records; latency from the token count.

    Without trained `weights`, correctness is the accuracy on the neighbours, drawn towards that on
    all anchors.
    """

    def __init__(
        self,
        labels: Mask,
        fingerprints: Sequence[Fingerprint],
        omega: float,
        *,
        weights: Sequence[float] | None = None,
        hard_votes: bool = False,
    ) -> None:
        self._omega, self._weights = omega, None if weights is None else np.array(weights)
        probabilities = np.stack([each.probabilities for each in fingerprints], axis=1)
        self.voted: Mask = np.stack([each.is_scored for each in fingerprints], axis=1)
        """By anchor and detector, as is `was_right`."""
        if not hard_votes:
            self.voted &= ~np.isnan(probabilities)
        probabilities, is_attack = np.nan_to_num(probabilities), labels[:, None]
        self.was_right: Mask = self.voted & ((probabilities > 0.5) == is_attack)
        self.accuracy = _share(self.was_right, self.voted)
        recall, specificity = (
            _share(self.was_right & kind, self.voted & kind) for kind in (is_attack, ~is_attack)
        )
        # An untried neighbour counts as an average one, or a single record would decide the trust.
        untried = np.stack([each.is_untried for each in fingerprints], axis=1)
        credits = (
            self.was_right,
            self.voted * (1 - abs(probabilities - is_attack)),
            self.voted * np.where(is_attack, recall, specificity),
            self.was_right + untried * self.accuracy,
        )
        counts = (self.voted, self.voted, self.voted, self.voted | untried)
        self._records = np.hstack([np.dstack(credits), np.dstack(counts)]).reshape(len(labels), -1)
        """A row for each anchor, so that one product sums all that the neighbours say."""
        ones = np.ones_like(self.accuracy)
        self._priors = np.outer([self.accuracy, ones], _PRIOR_COUNTS).ravel()
        self._constants = np.dstack([log_odds(self.accuracy), ones])
        self._general_trust = (1 - omega) * self.accuracy
        self._is_trained = self.voted.sum(0) >= _MIN_VOTES
        lines = [each.latency_line() or (PAPER_JUDGE_MS, 0.0) for each in fingerprints]
        self._call_ms, self._token_ms = np.array(lines).T

    def __call__(self, neighbours: Neighbours) -> Predictions:
        estimates = self._estimates(neighbours.positions)
        correctness, nearby = estimates[:, 0, :, 0], estimates[:, 0, :, 3]
        if self._weights is not None:
            trained = logistic(self._features(estimates) @ self._weights)
            correctness = np.where(self._is_trained, trained, correctness)
        return Predictions(
            self._omega * nearby + self._general_trust,
            correctness,
            self._call_ms + self._token_ms * neighbours.tokens[:, None],
        )

    def features(self, positions: Indices) -> Floats:
        """For each row of neighbours and each detector, the inputs of the trained weights.

        They are the log-odds of seven estimates of its correctness, and a constant. Three come from
        the neighbours: its verdicts on them, its probabilities on them, and its general record on
        their labels. Three are the same with the nearest counting most. The last is its accuracy.
        """
        return self._features(self._estimates(positions))

    def _estimates(self, positions: Indices) -> Floats:
        """The neighbours' mean credits. By window, way of counting, detector and kind of credit."""
        windows, count = positions.shape
        sums = _RANK_WEIGHTS[:, :count] @ self._records.take(positions, 0) + self._priors
        sums = sums.reshape(windows, len(_RANK_WEIGHTS), 2, len(self.accuracy), -1)
        estimates: Floats = sums[:, :, 0] / sums[:, :, 1]
        return estimates

    def _features(self, estimates: Floats) -> Floats:
        nearby = log_odds(estimates[..., :3])
        constants = self._constants.repeat(len(nearby), 0)
        return np.concatenate((nearby[:, 0], nearby[:, 1], constants), 2)


def _share(hits: Mask, among: Mask) -> Floats:
    counts = among.sum(0)
    return np.where(counts > 0, hits.sum(0) / np.maximum(counts, 1), _PRIOR_ACCURACY)
