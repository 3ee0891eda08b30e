"""Fits the calibration, the thresholds, the allowance for length and the bound for skipping."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression

from scout_guard.detectors.base import ATTACKS, Verdict
from scout_guard.detectors.manifest import Calibration, Manifest
from scout_guard.detectors.shipped import SKETCH, Models
from scout_guard.evaluation.replay import Replay, Replayed, with_adjusted_verdicts, with_policy
from scout_guard.inputs import CHANNELS, Channel, Passage
from scout_guard.routing.arrays import Floats, log_odds, logistic
from scout_guard.training.validation import is_real

FALSE_ALARMS = 0.016
"""The share of harmless validation rows that may be flagged on each channel."""
FOREIGN_FALSE_ALARMS = 1.4 * FALSE_ALARMS
"""The same in other languages, so that the weaker network does not pay in misses alone."""
LOOK_ALIKE_SHARE, USER_LOOK_ALIKE_SHARE = 0.1, 0.25
"""The weight in that share of the rows that were written to resemble attacks. Users really do tell
a model to ignore things and to play roles, and a false alarm stops their turn."""
CATCHES_KEPT = 0.995
"""Of the attacks that are flagged or doubted, the share that must survive skipping."""

_ALLOWANCE_SLOPES = (0.0, 0.3, 0.6, 0.9)
_MAX_ALLOWANCE = 1.8
"""Less than the default tau's band, so that filler cannot turn a catch into a sure "clean"."""
_BLUR = 0.25
"""Log-odds over which a row's flag is spread, so that one row cannot decide a threshold."""
_MIN_SLOPE = 0.4
_MIN_ROWS = 50

Calibrations = dict[str, dict[Channel, Calibration]]


def fit_scaling(replayed: Sequence[Replayed]) -> tuple[Calibration, Calibration]:
    """Platt's scaling of the sketch's and the encoders' raw scores. The slopes are fitted jointly,
    because the vote is the mean of the two."""
    complete = [each for each in replayed if {SKETCH, ATTACKS[0]} <= each.result.route.votes.keys()]
    labels = [each.row.label for each in complete]
    if len(set(labels)) < 2:
        return Calibration(), Calibration()
    votes = [each.result.route.votes for each in complete]
    scores = log_odds(
        np.array([(own[SKETCH], max(own.get(name) or 0 for name in ATTACKS)) for own in votes])
    )
    slopes = np.maximum(2 * LogisticRegression().fit(scores, labels).coef_[0], _MIN_SLOPE)
    alone = [LogisticRegression().fit(column[:, None], labels) for column in scores.T]
    sketch, encoder = (
        Calibration(float(slope), float(slope * fit.intercept_[0] / max(fit.coef_[0, 0], 0.1)))
        for slope, fit in zip(slopes, alone, strict=True)
    )
    return sketch, encoder


def fit_thresholds(replay: Replay, models: Models) -> Manifest:
    """Moves each channel's threshold, and that of other languages, to even odds."""
    candidates = {}
    for slope in _ALLOWANCE_SLOPES:
        policy = {"allowance_slope": slope, "max_allowance": _MAX_ALLOWANCE}
        replayed = replay.run(with_policy(replay.engine, **policy))
        boundaries = channel_boundaries(
            [each for each in replayed if not _is_foreign(each, models)]
        )
        margins = np.array([each.log_odds - boundaries[each.row.channel] for each in replayed])
        caught = logistic(margins[[bool(each.row.label) for each in replayed]] / _BLUR).mean()
        candidates[caught] = policy, boundaries, replayed, margins
    policy, boundaries, replayed, margins = candidates[max(candidates)]

    foreign = [index for index, each in enumerate(replayed) if _is_foreign(each, models)]
    foreign_rows = [replayed[index] for index in foreign]
    # An encoder is half of the vote.
    foreign_shift = 2 * _boundary(foreign_rows, margins[foreign], 0.0, FOREIGN_FALSE_ALARMS)

    def shift(network: str, channel: Channel) -> float:
        return boundaries[channel] + foreign_shift * (network == "multilingual")

    def adjust(name: str, passage: Passage, verdict: Verdict) -> Verdict:
        if name not in (SKETCH, *ATTACKS):
            return verdict
        network = "multilingual" if name != SKETCH and models.is_foreign(passage) else name
        odds = log_odds(np.array(verdict.probability)) - shift(network, passage.channel)
        return replace(verdict, probability=float(logistic(odds)))

    shifted = replay.run(with_adjusted_verdicts(with_policy(replay.engine, **policy), adjust))
    calibration = {
        network: {
            channel: Calibration(
                round(own.slope, 4), round(own.intercept - shift(network, channel), 4)
            )
            for channel, own in by_channel.items()
        }
        for network, by_channel in models.manifest.calibration.items()
    }
    changes = {**policy, "calibration": calibration, "skip_below": _skip_bound(shifted)}
    return models.manifest.model_copy(update=changes)


def _is_foreign(replayed: Replayed, models: Models) -> bool:
    return models.is_foreign(Passage(replayed.row.text[:1000]))


def channel_boundaries(replayed: Sequence[Replayed]) -> Mapping[Channel, float]:
    """A channel with too few rows gets the boundary of all rows."""
    odds = np.array([each.log_odds for each in replayed])
    overall, boundaries = _boundary(replayed, odds, 0.0), {}
    for channel in CHANNELS:
        own = [index for index, each in enumerate(replayed) if each.row.channel == channel]
        boundaries[channel] = _boundary([replayed[index] for index in own], odds[own], overall)
    return boundaries


def _boundary(
    replayed: Sequence[Replayed], odds: Floats, default: float, allowed: float = FALSE_ALARMS
) -> float:
    """The log-odds above which the harmless rows use up the allowed share of false alarms."""
    real = np.array([is_real(each.row) for each in replayed], bool)
    look_alike = np.array([each.row.label is False for each in replayed], bool) & ~real
    if (real | look_alike).sum() < _MIN_ROWS:
        return default
    is_user = all(each.row.channel == "user" for each in replayed)
    share = USER_LOOK_ALIKE_SHARE if is_user else LOOK_ALIKE_SHARE
    weights = (1 - share) * real / max(real.sum(), 1)
    weights += share * look_alike / max(look_alike.sum(), 1)

    def excess(boundary: float) -> float:
        return float(np.average(logistic((odds - boundary) / _BLUR), weights=weights)) - allowed

    return float(brentq(excess, odds.min() - 5, odds.max() + 5))


def _skip_bound(replayed: Sequence[Replayed]) -> float:
    needed = [
        each.result.route.votes.get(SKETCH) or 0.0
        for each in replayed
        if each.row.label and (each.result.flagged or each.calls_for_judge)
    ]
    return max(round(float(np.quantile(needed or [0], 1 - CATCHES_KEPT)), 5), 1e-5)
