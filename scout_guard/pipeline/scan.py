"""One scan, from top to bottom."""

import time
from collections.abc import Sequence

from scout_guard.inputs import Passage
from scout_guard.pipeline.cascade import detect
from scout_guard.pipeline.document import Document
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.escalate import escalate
from scout_guard.pipeline.predict import consult
from scout_guard.pipeline.redact import redact
from scout_guard.pipeline.requests import locate_requests, requests_left_in, requests_to_cut
from scout_guard.pipeline.route import describe_route
from scout_guard.pipeline.tally import Tally, vote
from scout_guard.results import ScanResult


def scan(engine: Engine, subject: Passage, threads: int = 1) -> ScanResult:
    """Read, predict, detect, vote, escalate, redact."""
    started = time.perf_counter()
    tallies: list[Tally] = []

    def examine(document: Document, windows: Sequence[str]) -> Tally:
        """Also used on what is left after the cuts."""
        ballots = detect(engine, subject, windows, opinions, threads)
        tallies.append(vote(engine, ballots, len(document.distinct)))
        return tallies[-1]

    document = engine.read(subject)
    opinions = consult(engine, document)
    tally = examine(document, document.distinct)
    escalation = escalate(engine, document, tally)
    requests = locate_requests(document, tally)
    unwanted = requests_to_cut(engine, document, requests)
    findings, rest = redact(
        engine, document, escalation.assessments, [*requests], unwanted, examine
    )

    scores = [each.score for each in escalation.assessments] + [each.score for each in unwanted]
    return ScanResult(
        flagged=bool(findings),
        score=1.0 if document.learned else max(scores, default=0.0),
        uncertain=any(
            each.decision.doubt and not each.is_judged for each in escalation.assessments
        ),
        findings=findings,
        requests=requests_left_in(document, requests, findings),
        unread=tuple(sorted(set(document.view.unread), key=lambda part: part.start)),
        redacted=rest,
        route=describe_route(engine, document, opinions, tallies, escalation, started),
    )
