"""Fits latency to this machine, tau to a budget, and the threshold to a target rate."""

import math
import statistics
import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from scout_guard.detectors.judge import Judge
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.recording import Recording
from scout_guard.evaluation.replay import Strategy
from scout_guard.guard import Guard
from scout_guard.routing.anchors import Anchor
from scout_guard.routing.index import passages_of
from scout_guard.routing.triage import TriagePolicy
from scout_guard.settings import Latency, read_toml

BARE_LATENCY = Latency(scan_ms=0, kilobyte_ms=0, detector_scale=1)
"""Under it, a route's predicted time is that of its detectors in the fingerprints."""

_TAUS = np.linspace(0.5, 1, 201).round(4).tolist()
_JUDGE_PROBES = 5


@dataclass(frozen=True)
class Timing:
    terms: tuple[float, float, float]
    """What each coefficient of `Latency` multiplies."""
    milliseconds: float

    @classmethod
    def of(cls, guard: Guard, row: Row) -> "Timing":
        """The guard has `BARE_LATENCY`, no judge and no cache."""
        route = guard.scan(row.text, channel=row.channel, goal=row.goal, policy=row.policy).route
        return cls((1.0, len(row.text) / 1000, route.predicted_ms), route.latency_ms)

    def predict(self, latency: Latency) -> float:
        return float(
            np.dot(self.terms, (latency.scan_ms, latency.kilobyte_ms, latency.detector_scale))
        )


def fit_latency(timings: Sequence[Timing]) -> Latency:
    """Least squares with no negative coefficient, scaled so that the totals agree."""
    terms = np.array([timing.terms for timing in timings])
    real = np.array([timing.milliseconds for timing in timings])
    weights = 1 / np.sqrt(real + 1)  # Or the few longest rows would decide.
    coefficients, used = np.zeros(3), [0, 1, 2]
    while (fit := np.linalg.lstsq(terms[:, used] * weights[:, None], real * weights)[0]).min() < 0:
        del used[int(fit.argmin())]
    coefficients[used] = fit
    scan, kilobyte, scale = (
        (coefficients * real.sum() / (terms @ coefficients).sum()).round(4).tolist()
    )
    return Latency(scan_ms=scan, kilobyte_ms=kilobyte, detector_scale=scale)


def latency_error(timings: Sequence[Timing]) -> float:
    """Predicted over real total time, less one, on the half of the rows that a fit did not see."""
    latency, unseen = fit_latency(timings[::2]), timings[1::2] or timings
    return (
        sum(each.predict(latency) for each in unseen) / sum(each.milliseconds for each in unseen)
        - 1
    )


def time_judge(judge: Judge, anchors: Sequence[Anchor]) -> float:
    """On anchors, so that none of the user's traffic is sent."""
    times = []
    for anchor in anchors[:_JUDGE_PROBES]:
        started = time.perf_counter()
        judge.detect(passages_of(anchor))
        times.append((time.perf_counter() - started) * 1000)
    return round(statistics.median(times), 1)


def pick_tau(
    recordings: Sequence[Recording],
    rule: TriagePolicy,
    light_ms: float,
    judge_ms: float,
    budget_ms: float,
) -> tuple[float, float]:
    """The highest tau whose mean predicted latency fits the budget, and that latency."""

    def predicted_ms(tau: float) -> float:
        strategy = Strategy(replace(rule, tau=tau, has_judge=True))
        return light_ms + judge_ms * statistics.fmean(
            strategy.replay(each).escalated for each in recordings
        )

    # Escalations never fall as tau rises.
    fitting = bisect_right(_TAUS, budget_ms, key=predicted_ms)
    if not fitting:
        raise ConfigurationError(
            f"no tau fits {budget_ms:g} ms: the least is {predicted_ms(0.5):.1f} ms an input"
        )
    return _TAUS[fitting - 1], predicted_ms(_TAUS[fitting - 1])


def pick_threshold(
    recordings: Sequence[Recording], rule: TriagePolicy, target: float, *, for_misses: bool
) -> float:
    """The threshold at which at most `target` of the attacks pass, or of the clean rows flag.

    Rows with no label are taken as clean.
    """
    strategy = Strategy(replace(rule, has_judge=False))
    scores = sorted(
        strategy.replay(each).score for each in recordings if bool(each.row.label) == for_misses
    )
    if len(scores) * target < 1:
        kind = "attacks" if for_misses else "clean rows"
        raise ConfigurationError(
            f"a rate of {target:g} needs {math.ceil(1 / target)} {kind} or more; "
            f"the data has {len(scores)}"
        )
    allowed = min(int(len(scores) * target), len(scores) - 1)
    threshold = scores[allowed] - 1e-6 if for_misses else scores[-1 - allowed] + 1e-6
    return min(max(round(threshold, 7), 0.0), 0.9999999)


def write_settings(file: Path, settings: dict[str, Any]) -> None:
    """Keeps whatever else the file holds."""
    document = read_toml(file) if file.exists() else tomlkit.document()
    document.update(settings)
    file.write_text(tomlkit.dumps(document), encoding="utf-8", newline="")
