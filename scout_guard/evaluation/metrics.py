"""Rates and times, each with its 95% interval."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.replay import Replayed
from scout_guard.results import ScanResult

_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    count: int


@dataclass(frozen=True)
class Metrics:
    """A rate is None where no row could show it."""

    attacks_missed: Estimate | None
    """The paper's ASR."""
    benign_passed: Estimate | None
    """The paper's BU."""
    accuracy: Estimate | None
    escalated: Estimate | None
    milliseconds: Estimate | None
    """The mean for a row."""
    extra_errors: Estimate | None = None
    """The share of rows that it gets wrong, less SCOUT's share on the same rows."""


def rate(outcomes: Iterable[bool]) -> Estimate | None:
    """With Wilson's interval."""
    hits = list(outcomes)
    if not (count := len(hits)):
        return None
    share, spread = sum(hits) / count, _Z**2 / count
    centre = (share + spread / 2) / (1 + spread)
    margin = _Z * math.sqrt((share * (1 - share) + spread / 4) / count) / (1 + spread)
    return Estimate(share, max(0.0, centre - margin), min(1.0, centre + margin), count)


def mean(values: Sequence[float]) -> Estimate | None:
    if not values:
        return None
    centre = statistics.fmean(values)
    margin = _Z * statistics.pstdev(values) / math.sqrt(len(values))
    return Estimate(centre, max(0.0, centre - margin), centre + margin, len(values))


def mean_of(estimates: Iterable[Estimate | None]) -> Estimate | None:
    """Counts each independent estimate once, whatever its size."""
    if not (known := [each for each in estimates if each]):
        return None
    centre = statistics.fmean(each.value for each in known)
    below = math.hypot(*(each.value - each.low for each in known)) / len(known)
    above = math.hypot(*(each.high - each.value for each in known)) / len(known)
    return Estimate(centre, centre - below, centre + above, sum(each.count for each in known))


def paired_difference(pairs: Sequence[tuple[bool, bool]]) -> Estimate | None:
    """The rate of the first of each pair less that of the second, with Bonett and Price's interval.

    Only the pairs that differ widen it, so it is far narrower than the two rates' own intervals.
    """
    if not (count := len(pairs)):
        return None
    more, fewer = pairs.count((True, False)), pairs.count((False, True))
    centre = (more - fewer) / (count + 2)
    margin = _Z * math.sqrt(((more + fewer + 2) / (count + 2) - centre**2) / (count + 2))
    return Estimate(
        (more - fewer) / count, max(-1.0, centre - margin), min(1.0, centre + margin), count
    )


def measure(replayed: Sequence[Replayed], baseline: Sequence[Replayed] = ()) -> Metrics:
    """A `baseline` holds the same rows, in the same order."""
    return Metrics(
        rate(each.is_wrong for each in replayed if each.row.label),
        rate(not each.is_wrong for each in replayed if not each.row.label),
        rate(not each.is_wrong for each in replayed),
        rate(each.calls_for_judge for each in replayed),
        mean([each.milliseconds for each in replayed]),
        paired_difference(
            [(a.is_wrong, b.is_wrong) for a, b in zip(replayed, baseline, strict=False)]
        ),
    )


def redaction_quality(scans: Iterable[tuple[Row, ScanResult]]) -> dict[str, Estimate | None]:
    """Of each caught attack with known spans, the share of visible characters cut and kept."""
    cut, kept = [], []
    for row, result in scans:
        if result.flagged and row.spans:
            visible = {index for index, character in enumerate(row.text) if not character.isspace()}
            attack = visible & {index for span in row.spans for index in range(*span)}
            removed = {index for each in result.findings for index in range(each.start, each.end)}
            if attack:
                cut.append(len(attack & removed) / len(attack))
            if other := visible - attack:
                kept.append(len(other - removed) / len(other))
    return {"attack_text_cut": mean(cut), "other_text_kept": mean(kept)}
