"""The outcome of the vote on a document. A window that was plainly cleared leaves no object."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from scout_guard.inputs import Span
from scout_guard.pipeline.cascade import Ballots
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.vote import Votes, count_votes, estimate_agreement, find_doubts
from scout_guard.results import Doubt, Reason


class Mark(NamedTuple):
    """A span of a passage, who marked it, and as what."""

    span: Span
    detector: str
    reason: Reason


class Decision(NamedTuple):
    """The light detectors' verdict on one window."""

    vote: float
    agreement: float
    doubt: Doubt | None
    reason: Reason
    """The class of attack that the window is, or comes closest to."""
    marks: tuple[Mark, ...]
    """What to cut. Empty unless the window is flagged."""
    ballots: Ballots
    row: int


@dataclass
class Tally:
    decisions: dict[str, Decision] = field(default_factory=dict)
    """By text: the windows that are flagged or doubtful, and the riskiest other of each batch."""
    requests: dict[str, list[Mark]] = field(default_factory=dict)
    runs: Counter[str] = field(default_factory=Counter)
    predicted_ms: float = 0.0
    used_goal: bool = False


def vote(engine: Engine, batches: Iterable[Ballots], windows: int) -> Tally:
    """`windows` counts the distinct windows of the whole document."""
    tally = Tally()
    for ballots in batches:
        texts = ballots.batch.texts
        tally.decisions.update(
            (texts[each.row], each) for each in _decide(engine, ballots, windows)
        )
        tally.predicted_ms += ballots.predicted_ms
        for member, verdicts in zip(engine.pool.members, ballots.verdicts, strict=True):
            if not verdicts:
                continue
            tally.runs[name := member.detector.name] += len(verdicts)
            if member.reads_goal:
                tally.used_goal |= any(not each or each.used_goal for each in verdicts.values())
            for row, verdict in verdicts.items():
                if verdict and verdict.requests:
                    marks = (Mark(span, name, "request") for span in verdict.requests)
                    tally.requests.setdefault(texts[row], []).extend(marks)
    return tally


def _decide(engine: Engine, ballots: Ballots, windows: int) -> Iterator[Decision]:
    votes = count_votes(engine, ballots, windows)
    agreement = estimate_agreement(engine, ballots, votes, windows)
    doubts = find_doubts(engine, ballots, votes, agreement)
    settled = votes.overall.copy()
    settled[[*doubts]] = -1
    for row in sorted({*doubts, *votes.is_flagged.nonzero()[0].tolist(), int(settled.argmax())}):
        score, is_flagged = float(votes.overall[row]), votes.is_flagged[row]
        marks = _accuse(engine, ballots, votes, row) if is_flagged or row in doubts else []
        reason = marks[-1].reason if marks else "override"
        cuts = tuple({mark.span: mark for mark in marks}.values()) if is_flagged else ()
        yield Decision(score, float(agreement[row]), doubts.get(row), reason, cuts, ballots, row)


def _accuse(engine: Engine, ballots: Ballots, votes: Votes, row: int) -> list[Mark]:
    """What the voters of each flagged class point to. The strongest claim comes last."""
    pool, batch = engine.pool, ballots.batch
    lineup, by_class = pool.lineups[batch.subject.channel], votes.by_class[row]
    threshold = engine.policy.threshold_on(batch.subject.channel)
    cast = {
        column: verdict
        for column in batch.plan.weights[row].argsort(kind="stable").tolist()
        if ballots.counted[row, column] and (verdict := ballots.verdicts[column][row])
    }
    marks = []
    for index in (-by_class).argsort(kind="stable")[::-1].tolist():
        is_winner = index == votes.winners[row]
        if not is_winner and by_class[index] <= threshold:
            continue
        # An abstainer's finding can flag the window although its class is not the highest.
        own = {
            column: verdict
            for column, verdict in cast.items()
            if lineup.voters[column, index] or (is_winner and pool.abstainers[column])
        }
        bar = min(votes.overall[row], 0.5, max((v.probability for v in own.values()), default=0))
        accusers = {
            column: verdict for column, verdict in own.items() if verdict.probability >= bar
        }
        if any(pool.costly[column] and verdict.spans for column, verdict in accusers.items()):
            accusers = {
                c: v for c, v in accusers.items() if c != pool.screen
            }  # Its spans are rough.
        found = (pool.members[column].speciality for column in (*accusers, *own))
        stated = (verdict.reason for verdict in reversed(accusers.values()))
        reason = next(filter(None, (*found, *stated)), None) or "override"
        spans = [(span, column) for column, verdict in accusers.items() for span in verdict.spans]
        spans = spans or [((0, len(batch.texts[row])), column) for column in accusers]
        marks += [Mark(span, pool.names[column], reason) for span, column in spans]
    return marks
