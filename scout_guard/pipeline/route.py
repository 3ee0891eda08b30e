"""The account of a scan that its result carries."""

import time
from collections.abc import Sequence

from scout_guard.detectors.judge import JUDGE
from scout_guard.pipeline.document import Document
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.escalate import Escalation
from scout_guard.pipeline.predict import Opinions
from scout_guard.pipeline.tally import Decision, Tally
from scout_guard.results import Prediction, Route
from scout_guard.runtime.endpoint import Failure


def describe_route(
    engine: Engine,
    document: Document,
    opinions: Opinions,
    tallies: Sequence[Tally],
    escalation: Escalation,
    started: float,
) -> Route:
    """The first tally is the document's own, and the others are of its rescans."""
    if not escalation.assessments:
        used_goal = any(tally.used_goal for tally in tallies)
        return Route(tau=engine.policy.tau, used_goal=used_goal, latency_ms=_since(started))
    deciding = max(
        escalation.assessments, key=lambda each: (each.score, each.decision.vote)
    ).decision
    doubts = (deciding.doubt, *(each.decision.doubt for each in escalation.assessments))
    predictions, votes = _predictions(engine, deciding), _votes(engine, deciding)
    index, llm, latency = engine.router.index, engine.router.llm, engine.settings.latency
    nearest = deciding.ballots.batch.neighbours.positions[deciding.row].tolist()
    error = opinions.cause if isinstance(opinions, Failure) else None
    return Route(
        anchors=tuple(index.anchors[position].id for position in nearest),
        predictions=predictions,
        votes=votes,
        skipped=tuple(name for name in predictions if name not in votes and name != JUDGE),
        vote=deciding.vote,
        agreement=deciding.agreement,
        tau=engine.policy.tau,
        escalation=next(filter(None, doubts), None),
        judge_calls=escalation.judge_calls,
        judge_error=escalation.judge_error,
        predictor=llm.name if llm and opinions and not error else "embedded",
        predictor_error=error,
        windows=len(document.windows),
        runs=dict(tallies[0].runs),
        used_goal=bool(llm or escalation.judge_calls) or any(tally.used_goal for tally in tallies),
        predicted_ms=latency.scan_ms
        + latency.kilobyte_ms * len(document.subject.text) / 1000
        + latency.detector_scale * sum(tally.predicted_ms for tally in tallies)
        + (latency.judge_ms or predictions[JUDGE].latency_ms if escalation.judge_calls else 0),
        latency_ms=_since(started),
    )


def _predictions(engine: Engine, decision: Decision) -> dict[str, Prediction]:
    """For the detectors that read the channel, and the judge if there is one."""
    batch = decision.ballots.batch
    is_shown = (*engine.pool.lineups[batch.channel].readers.tolist(), engine.ask_judge)
    columns = (table[decision.row].tolist() for table in batch.plan.predictions)
    every = zip((*engine.pool.names, JUDGE), map(Prediction, *columns), is_shown, strict=True)
    return {name: prediction for name, prediction, shown in every if shown}


def _votes(engine: Engine, decision: Decision) -> dict[str, float | None]:
    ballots, row = decision.ballots, decision.row
    return {
        name: float(verdict.probability) if (verdict := verdicts[row]) else None
        for name, verdicts, is_counted in zip(
            engine.pool.names, ballots.verdicts, ballots.counted[row].tolist(), strict=True
        )
        if is_counted
    }


def _since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
