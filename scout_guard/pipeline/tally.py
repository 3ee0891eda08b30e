"""The outcome of the vote on a document. A window that was plainly cleared leaves no object."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from scout_guard.detectors.base import Attack, Verdict
from scout_guard.inputs import Span
from scout_guard.pipeline.cascade import Ballots
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.vote import Votes, count_votes, estimate_agreement, find_doubts
from scout_guard.results import Doubt, Reason
from scout_guard.routing.pool import Pool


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
    voters, by_class = pool.lineups[batch.channel].voters, votes.by_class[row]
    threshold = engine.policy.threshold_on(batch.channel)
    winner, *others = (-by_class).argsort(kind="stable").tolist()
    # An abstainer's finding can flag the window although its class is not the highest.
    panels = [voters[:, winner] | pool.abstainers]
    panels += [voters[:, other] for other in others if by_class[other] > threshold]
    by_weight = batch.plan.weights[row].argsort(kind="stable").tolist()
    marks = []
    for panel in reversed(panels):
        cast = {
            column: verdict
            for column in by_weight
            if panel[column] and ballots.counted[row, column]
            if (verdict := ballots.verdicts[column][row])
        }
        accusers = _accusers(pool, cast, votes.overall[row])
        reason = _reason(pool, cast, accusers)
        spans = [(span, column) for column, verdict in accusers.items() for span in verdict.spans]
        spans = spans or [((0, len(batch.texts[row])), column) for column in accusers]
        marks += [Mark(span, pool.names[column], reason) for span, column in spans]
    return marks


def _accusers(pool: Pool, cast: dict[int, Verdict], vote: float) -> dict[int, Verdict]:
    bar = min(vote, 0.5, max((verdict.probability for verdict in cast.values()), default=0))
    accusers = {column: verdict for column, verdict in cast.items() if verdict.probability >= bar}
    is_located = any(pool.costly[column] and verdict.spans for column, verdict in accusers.items())
    if is_located and pool.screen is not None:
        accusers.pop(pool.screen, None)  # Its spans are the rougher ones.
    return accusers


def _reason(pool: Pool, cast: dict[int, Verdict], accusers: dict[int, Verdict]) -> Attack:
    """The class of the specialist who voted, or else the one that an accuser names.

    Beside an abstainer's finding, a specialist names the class only if it accuses too.
    """
    heard = accusers if pool.abstainers[[*accusers]].any() else cast
    claims = [pool.members[column].speciality for column in heard]
    claims += [verdict.reason for verdict in reversed(accusers.values())]
    default: Attack = "override"
    return next(filter(None, claims), default)
