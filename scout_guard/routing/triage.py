"""SCOUT's triage, as pure functions of one passage's forecasts and votes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Doubt = Literal["low_agreement", "no_detector", "unreadable_script", "predictor"]
"""Why a passage calls for the judge."""

Votes = Mapping[str, float | None]
"""The probability from each detector that has run. None is an abstention."""

LIKELY_RIGHT = 0.5

_RELIABLE = 0.8
_NEGLIGIBLE_WEIGHT = 0.05
_SUREST = 1e-3
"""A vote counts as no nearer to 0 or 1 than this, or one detector would have a veto."""
_ALLOWANCE_SLOPE = 0.6
_MAX_ALLOWANCE = 1.8
"""Less than the default tau's band, so that filler cannot turn a catch into a sure "clean"."""


@dataclass(slots=True)
class Prediction:
    """What is expected of one detector on one passage, before it runs."""

    trust: float
    correctness: float
    latency_ms: float


@dataclass(slots=True)
class Outlook:
    """All that is known of a passage before any detector runs."""

    light: Mapping[str, Prediction]
    judge: Prediction
    anchors: tuple[str, ...] = ()
    doubt: Doubt | None = None
    """A reason to ask the judge whatever the votes are."""
    may_skip: bool = True


class Opinion(NamedTuple):
    """An LLM predictor's opinion of one detector on one input."""

    is_right: bool
    latency_ms: float


@dataclass(frozen=True, slots=True)
class TriagePolicy:
    """The defaults here are the paper's rule."""

    tau: float = 0.875
    threshold: float = 0.5
    has_judge: bool = True
    hard_votes: bool = True
    """Votes are 0 or 1, and an abstention is a 0. Otherwise their log-odds are averaged."""
    sharpness: float = 1.0
    """A vote's weight is its trust to this power, so that weak detectors count for little."""
    screen: str | None = None
    """The detector whose low score is validated as a sign that costly ones would agree."""
    skip_below: float = 0.0
    costly: frozenset[str] = frozenset()
    specialists: frozenset[str] = frozenset()
    """Detectors that mostly abstain, as rules do. Where one is reliable, no one outvotes it."""


class Decision(NamedTuple):
    vote: float
    agreement: float
    flagged: bool
    doubt: Doubt | None


def is_screened(outlook: Outlook, rule: TriagePolicy) -> bool:
    """Whether the screen is trusted here to spare costly detectors some or all of the passage."""
    return outlook.may_skip and rule.screen in _chosen(outlook, rule)


def next_detectors(outlook: Outlook, votes: Votes, rule: TriagePolicy) -> list[str]:
    """The detectors to run now, side by side. None when the vote is complete."""
    chosen = _chosen(outlook, rule)
    waiting = [name for name in chosen if name not in votes]
    if not rule.screen or not is_screened(outlook, rule):
        return waiting
    if cheap := [name for name in waiting if name not in rule.costly]:
        return cheap
    is_cleared = (votes[rule.screen] or 0) < rule.skip_below and all(
        (probability or 0) <= rule.threshold for probability in votes.values()
    )
    if is_cleared:
        return []
    weights = {
        name: _weight(outlook.light[name], rule) for name in chosen if name not in rule.specialists
    }
    return [name for name in waiting if weights[name] >= _NEGLIGIBLE_WEIGHT * max(weights.values())]


def length_allowance(windows: int) -> float:
    """Log-odds taken off each window's vote, because each is another chance of a false alarm."""
    return min(_ALLOWANCE_SLOPE * math.log(max(windows, 1)), _MAX_ALLOWANCE)


def decide(outlook: Outlook, votes: Votes, rule: TriagePolicy, windows: int = 1) -> Decision:
    """For one of an input's distinct windows."""
    weighted = total = floor = 0.0
    for name, probability in votes.items():
        if rule.hard_votes:
            probability = float((probability or 0) > 0.5)
        if probability is not None:
            forecast = outlook.light[name]
            if name in rule.specialists and forecast.correctness >= _RELIABLE:
                floor = max(floor, probability * forecast.correctness)
            weight = _weight(forecast, rule)
            weighted += weight * (probability if rule.hard_votes else _log_odds(probability))
            total += weight
    vote = weighted / total if total else 0.0
    if total and not rule.hard_votes:
        vote = max(1 / (1 + math.exp(length_allowance(windows) - vote)), floor)
    agreement = max(vote, 1 - vote)
    doubt = outlook.doubt
    if not total or all(outlook.light[name].correctness < LIKELY_RIGHT for name in votes):
        doubt = "no_detector"
    elif agreement < rule.tau and outlook.judge.correctness >= LIKELY_RIGHT:
        doubt = "low_agreement"
    return Decision(vote, agreement, vote > rule.threshold, doubt)


def advise(
    outlook: Outlook, advice: Mapping[str, Opinion], judge: str, *, binding: bool
) -> Outlook:
    """Take an LLM predictor's advice. It reads hostile text, so unless the advice is binding, as
    in the paper, it can add checks and never remove one."""

    def revised(name: str, forecast: Prediction) -> Prediction:
        if name not in advice:
            return forecast
        is_right, latency_ms = advice[name]
        if binding:
            return Prediction(forecast.trust, float(is_right), latency_ms)
        # Where no detector is trusted, all run or the judge decides: trusting one would end that.
        if is_right and (name == judge or any(map(_is_trusted, outlook.light.values()))):
            return replace(forecast, correctness=max(forecast.correctness, LIKELY_RIGHT))
        return forecast

    distrusted = {name for name in outlook.light if name in advice and not advice[name].is_right}
    return replace(
        outlook,
        light={name: revised(name, forecast) for name, forecast in outlook.light.items()},
        judge=revised(judge, outlook.judge),
        doubt=outlook.doubt or ("predictor" if distrusted == outlook.light.keys() else None),
        may_skip=outlook.may_skip and not distrusted,
    )


def _log_odds(probability: float) -> float:
    probability = min(max(probability, _SUREST), 1 - _SUREST)
    return math.log(probability / (1 - probability))


def _weight(forecast: Prediction, rule: TriagePolicy) -> float:
    """Never quite nothing, so that a lone voter is heard however little it is trusted."""
    return math.pow(max(forecast.trust, 1e-6), rule.sharpness)


def _chosen(outlook: Outlook, rule: TriagePolicy) -> list[str]:
    trusted = [name for name, forecast in outlook.light.items() if _is_trusted(forecast)]
    return trusted if trusted or rule.has_judge else list(outlook.light)


def _is_trusted(forecast: Prediction) -> bool:
    return forecast.correctness >= LIKELY_RIGHT
