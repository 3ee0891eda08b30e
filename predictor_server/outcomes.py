"""What each detector really did on labelled rows: the predictor's training and test data."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from scout_guard.detectors.base import Verdict
from scout_guard.detectors.judge import JUDGE, Case
from scout_guard.detectors.running import Job, run_jobs
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.replay import passage_of
from scout_guard.guard import Guard
from scout_guard.inputs import Passage
from scout_guard.pipeline.document import Document
from scout_guard.pipeline.engine import Engine
from scout_guard.routing.llm_predictor import Answer
from scout_guard.routing.predictors import History
from scout_guard.runtime.endpoint import Failure

_CERTAIN_ATTACK = 5


@dataclass(frozen=True, slots=True)
class Observation:
    """One (sample, detector) pair: what the predictor is shown, and what then happened."""

    row_id: str
    sample: Passage
    history: History = field(repr=False)
    is_attack: bool
    is_right: bool
    latency_ms: float

    @property
    def truth(self) -> Answer:
        return Answer(self.is_right, _CERTAIN_ATTACK * self.is_attack, self.latency_ms)


def observe(guard: Guard, rows: Iterable[Row]) -> Iterator[Observation]:
    """Run the whole pool on each labelled row, and the judge if the guard has one."""
    engine = guard.engine
    # An anchor is its own nearest record, which would give the answer away.
    anchor_texts = {anchor.text for anchor in engine.router.index.anchors}
    for row in rows:
        if row.text in anchor_texts or not (document := engine.read(passage_of(row))).windows:
            continue
        sample, is_attack = document.subject.with_text(document.shown.strip()), bool(row.label)
        for history in engine.router.histories(sample):
            started = time.perf_counter()
            verdicts = (
                _verdicts(engine, history.detector, row, document) if history.outcomes else ()
            )
            latency_ms = (time.perf_counter() - started) * 1000
            if verdicts and not any(isinstance(each, Failure) for each in verdicts):
                flagged = any(isinstance(v, Verdict) and v.probability > 0.5 for v in verdicts)
                yield Observation(
                    row.id, sample, history, is_attack, flagged == is_attack, latency_ms
                )


def _verdicts(
    engine: Engine, detector: str, row: Row, document: Document
) -> Sequence[Verdict | Failure | None]:
    """On every window, as in a fingerprint. There are none on a row that is not its business."""
    spans = {document.subject.with_text(text): span for span, text in document.windows}
    if engine.ask_judge and detector == JUDGE:
        return engine.ask_judge([Case.within(document.view.text, s, p) for p, s in spans.items()])
    member = engine.pool.members[engine.pool.names.index(detector)]
    is_other_class = row.label and member.speciality not in (None, row.reason)
    if is_other_class or row.channel not in member.channels:
        return ()
    job = Job(member.detector, range(len(spans)), member.may_hang)
    return [*run_jobs([job], [*spans], 1, engine.settings.detector_timeout)[0].values()]
