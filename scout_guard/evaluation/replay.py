"""Replays routing from recordings, through the same triage that a scan uses."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from scout_guard.evaluation.recording import Recording, Window
from scout_guard.routing.triage import Outlook, TriagePolicy, decide, is_screened, next_detectors


class Replayed(NamedTuple):
    flagged: bool
    escalated: bool
    """The route called for the judge, whether or not there is one."""
    score: float
    milliseconds: float


@dataclass(frozen=True)
class Strategy:
    """A way to route: a rule, and what is forecast for each window."""

    rule: TriagePolicy
    outlook: Callable[[Window], Outlook] = attrgetter("outlook")
    pays_for_routing: bool = True

    def replay(self, recording: Recording) -> Replayed:
        flagged, escalated = recording.is_learned_attack, False
        score = float(flagged)
        elapsed = recording.reading_ms + recording.routing_ms * self.pays_for_routing
        for window in recording.windows:
            outlook = self.outlook(window)
            runs = window.screened_runs if is_screened(outlook, self.rule) else window.runs
            votes: dict[str, float | None] = {}
            while names := next_detectors(outlook, votes, self.rule):
                votes |= {name: runs[name].vote for name in names}
                elapsed += sum(runs[name].latency_ms for name in names)
            decision = decide(outlook, votes, self.rule, len(recording.windows))
            escalated |= decision.doubt is not None
            score = max(score, decision.vote)
            is_judged = decision.doubt and self.rule.has_judge
            # A judge that failed leaves the passage flagged.
            flagged |= window.ruling is not False if is_judged else decision.flagged
        if escalated and self.rule.has_judge:
            elapsed += recording.judge_ms or 0
        return Replayed(flagged, escalated, score, elapsed)
