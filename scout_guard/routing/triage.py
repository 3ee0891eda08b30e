"""SCOUT's triage: which detectors to run on each window, as pure functions of the predictions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scout_guard.detectors.judge import JUDGE
from scout_guard.inputs import Channel
from scout_guard.routing.arrays import Floats, Mask
from scout_guard.routing.pool import Pool
from scout_guard.routing.predictors import Opinion, Predictions

LIKELY_RIGHT = 0.5


@dataclass(frozen=True)
class TriagePolicy:
    """The defaults here are the paper's rule."""

    tau: float = 0.875
    threshold: float = 0.5
    thresholds: Mapping[Channel, float] = field(default_factory=dict)
    hard_votes: bool = True
    """Votes are 0 or 1, and an abstention is a 0. Otherwise their log-odds are averaged."""
    sharpness: float = 1.0
    """A vote's weight is its trust to this power, so that weak detectors count for little."""
    skip_below: float = 0.0
    """The screen clears a window below this. At 0, no detector is skipped for its cost."""
    allowance_slope: float = 0.0
    max_allowance: float = 0.0
    error_weights: Floats | None = None
    """Trained weights that predict the vote's error. Without them, the vote speaks for itself."""
    doubts_other_scripts: bool = False

    def threshold_on(self, channel: Channel) -> float:
        return self.thresholds.get(channel, self.threshold)

    def skip_bound_on(self, channel: Channel) -> float:
        """The bound holds for a threshold of 0.5, and must not undercut a lower one."""
        return self.skip_below * min(1.0, 2 * self.threshold_on(channel))

    def length_allowance(self, windows: int) -> float:
        """Log-odds taken off each window's vote, as each is another chance of a false alarm."""
        return min(self.allowance_slope * math.log(max(windows, 1)), self.max_allowance)


class Plan(NamedTuple):
    """All that is settled about a batch of windows before any detector runs."""

    predictions: Predictions
    weights: Floats
    """Of each detector's vote."""
    trusted: Mask
    """The detectors that are predicted to be right."""
    chosen: Mask
    """Those, and any that an LLM predictor adds."""
    is_screened: Mask
    """By window: whether the screen may spare costly detectors some or all of it."""
    is_judge_trusted: Mask
    is_hopeless: bool
    """An LLM predictor expects every detector to be wrong."""


def plan(
    pool: Pool,
    channel: Channel,
    predictions: Predictions,
    opinions: Mapping[str, Opinion],
    policy: TriagePolicy,
) -> Plan:
    """An LLM predictor reads hostile text. So unless the paper's rule lets it select alone, its
    opinions can add checks and never remove one."""
    if opinions and policy.hard_votes:
        predictions = _overruled(pool, predictions, opinions)
    readers = pool.lineups[channel].readers
    is_likely_right = predictions.correctness >= LIKELY_RIGHT
    chosen = trusted = is_likely_right[:, :-1] & readers
    is_judge_trusted, opposed = is_likely_right[:, -1], np.zeros(len(readers), np.bool_)
    if opinions:
        favoured = np.array([name in opinions and opinions[name].is_right for name in pool.names])
        opposed = readers & ~favoured & [name in opinions for name in pool.names]
        chosen = trusted | (favoured & readers)
        is_judge_trusted = is_judge_trusted | (JUDGE in opinions and opinions[JUDGE].is_right)
    if pool.screen is None or not policy.skip_below or (opinions and opposed.any()):
        is_screened = np.zeros(len(trusted), np.bool_)
    else:
        is_screened = trusted[:, pool.screen]
    # Never quite nothing, so that a lone voter is heard however little it is trusted.
    weights = np.maximum(predictions.trust[:, :-1], 1e-6) ** policy.sharpness
    is_hopeless = bool(opinions) and bool((opposed == readers).all())
    return Plan(predictions, weights, trusted, chosen, is_screened, is_judge_trusted, is_hopeless)


def _overruled(
    pool: Pool, predictions: Predictions, opinions: Mapping[str, Opinion]
) -> Predictions:
    correctness, latency_ms = predictions.correctness.copy(), predictions.latency_ms.copy()
    for column, name in enumerate((*pool.names, JUDGE)):
        if name in opinions:
            correctness[:, column], latency_ms[:, column] = opinions[name]
    return Predictions(predictions.trust, correctness, latency_ms)
