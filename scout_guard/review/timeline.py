"""Counts events over time."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scout_guard.review.events import Event

_MOST_PERIODS = 60
_MONDAY = datetime(1, 1, 1, tzinfo=UTC)
_STEPS = {
    "minute": timedelta(minutes=1),
    "10 minutes": timedelta(minutes=10),
    "hour": timedelta(hours=1),
    "6 hours": timedelta(hours=6),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}


class Timeline(NamedTuple):
    step: timedelta
    step_name: str
    periods: dict[datetime, Counter[str]]
    """The count of each reason, by the start of its period. Quiet periods are there too."""


def timeline(events: Sequence[Event]) -> Timeline:
    """With the finest step that needs no more than about sixty periods."""
    first, last = min(event.time for event in events), max(event.time for event in events)
    least = (last - first) / _MOST_PERIODS
    weeks = least // _STEPS["week"] + 1
    steps = _STEPS | {f"{weeks} weeks": timedelta(weeks=weeks)}
    name, step = next((name, step) for name, step in steps.items() if step >= least)
    start = first - (first - _MONDAY) % step
    periods = {start + n * step: Counter[str]() for n in range((last - start) // step + 1)}
    for event in events:
        periods[event.time - (event.time - start) % step][event.reason] += 1
    return Timeline(step, name, periods)
