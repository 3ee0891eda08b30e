"""Fits latency to this machine, tau to a budget, and each channel's threshold to a target rate."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import tomlkit

from scout_guard.detectors.judge import Judge
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.replay import Replay, with_policy
from scout_guard.guard import Guard
from scout_guard.inputs import CHANNELS, Channel
from scout_guard.routing.anchors import Anchor
from scout_guard.settings import Latency, read_toml

BARE_LATENCY = Latency(scan_ms=0, kilobyte_ms=0, detector_scale=1)
"""Under it, a route's predicted time is that of its detectors in the fingerprints."""

_PROBE_ATTACKS = 200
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
        judge.detect(anchor.passages())
        times.append((time.perf_counter() - started) * 1000)
    return round(statistics.median(times), 1)


def pick_tau(
    replay: Replay, light_ms: float, judge_ms: float, budget_ms: float
) -> tuple[float, float]:
    """The highest tau whose mean predicted latency fits the budget, and that latency."""

    def predicted_ms(tau: float) -> float:
        replayed = replay.run(with_policy(replay.engine, tau=tau))
        return light_ms + judge_ms * statistics.fmean(each.calls_for_judge for each in replayed)

    if (least_ms := predicted_ms(0.5)) > budget_ms:
        raise ConfigurationError(
            f"no tau fits {budget_ms:g} ms: the least is {least_ms:.1f} ms an input"
        )
    rows = replay.rows
    affordable = int((budget_ms - light_ms) / judge_ms * len(rows)) if judge_ms else len(rows)
    highest, _ = replay.tau_bounds(replay.engine, rows, affordable)
    tau = math.floor(highest * 10_000) / 10_000
    return tau, predicted_ms(tau)


def pick_thresholds(replay: Replay, target: float, *, for_misses: bool) -> dict[Channel, float]:
    """For each channel with rows enough, the threshold at which at most `target` of its attacks
    pass, or of its clean rows flag. Rows with no label are taken as clean."""
    replayed = replay.run(rows=[row for row in replay.rows if bool(row.label) == for_misses])
    thresholds, most = {}, 0
    for channel in CHANNELS:
        scores = sorted(each.result.score for each in replayed if each.row.channel == channel)
        most = max(most, len(scores))
        if len(scores) * target >= 1:
            allowed = min(int(len(scores) * target), len(scores) - 1)
            threshold = scores[allowed] - 1e-6 if for_misses else scores[-1 - allowed] + 1e-6
            thresholds[channel] = min(max(round(threshold, 7), 0.0), 0.9999999)
    if not thresholds:
        kind = "attacks" if for_misses else "clean rows"
        raise ConfigurationError(
            f"a rate of {target:g} needs {math.ceil(1 / target)} {kind} or more on one channel; "
            f"the data has {most}"
        )
    return thresholds


class ErrorChange(NamedTuple):
    """How many rows are wrong under the old threshold and under the new."""

    before: int
    after: int
    rows: int


class ThresholdCost(NamedTuple):
    false_alarms: ErrorChange
    misses: ErrorChange
    is_on_anchors: bool
    """The data has no attack on the channel, so the misses are counted on the anchors."""

    @property
    def gains_nothing(self) -> bool:
        return all(change.after >= change.before for change in (self.false_alarms, self.misses))


def threshold_cost(replay: Replay, channel: Channel, threshold: float) -> ThresholdCost:
    tuned = with_policy(replay.engine, thresholds={channel: threshold})

    def change(rows: Sequence[Row]) -> ErrorChange:
        before, after = (
            sum(
                each.result.flagged != bool(each.row.label)
                for each in replay.run(engine, rows=rows)
            )
            for engine in (replay.engine, tuned)
        )
        return ErrorChange(before, after, len(rows))

    own = [row for row in replay.rows if row.channel == channel]
    attacks = [row for row in own if row.label]
    return ThresholdCost(
        change([row for row in own if not row.label]),
        change(attacks or _attacks_among(replay.engine.router.index.anchors, channel)),
        is_on_anchors=not attacks,
    )


def _attacks_among(anchors: Sequence[Anchor], channel: Channel) -> list[Row]:
    """Any channel can carry an override, so the user's stand in where a channel has no anchors."""
    attacks = [anchor for anchor in anchors if anchor.label and anchor.channel == channel]
    attacks = attacks or [anchor for anchor in anchors if anchor.label and anchor.channel == "user"]
    return [
        Row(text=anchor.text, label=True, channel=channel, goal=anchor.goal)
        for anchor in Random(0).sample(attacks, min(len(attacks), _PROBE_ATTACKS))
    ]


def write_settings(file: Path, settings: Mapping[str, Any]) -> None:
    """Keeps whatever else the file holds, other channels' thresholds included."""
    document = read_toml(file) if file.exists() else tomlkit.document()
    document.update(
        {
            name: {**document.get(name, {}), **value} if name == "thresholds" else value
            for name, value in settings.items()
        }
    )
    file.write_text(tomlkit.dumps(document), encoding="utf-8", newline="")
