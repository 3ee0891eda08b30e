"""What each detector really did on labelled rows: the predictor's training and test data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from scout_guard.detectors.judge import JUDGE
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.recording import Recorder, Recording
from scout_guard.guard import Guard
from scout_guard.inputs import Passage
from scout_guard.reading import readable_text
from scout_guard.routing.llm_predictor import Answer
from scout_guard.routing.predictors import History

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
    router, recorder = guard.engine.router, Recorder(guard)
    # An anchor is its own nearest record, which would give the answer away.
    anchor_texts = {anchor.text for anchor in router.index.anchors}
    for row in rows:
        if row.text in anchor_texts or not (recording := recorder.record(row)).windows:
            continue
        sample = Passage(readable_text(row.text), row.channel, row.goal, row.policy)
        for history in router.histories(sample):
            if history.outcomes and (result := _result(recording, history.detector)):
                flagged, latency_ms = result
                is_attack = bool(row.label)
                yield Observation(
                    row.id, sample, history, is_attack, flagged == is_attack, latency_ms
                )


def _result(recording: Recording, detector: str) -> tuple[bool, float] | None:
    """As in a fingerprint: the riskiest window's verdict, and the time for all windows."""
    windows = recording.windows
    if detector != JUDGE:
        flagged = any((window.runs[detector].vote or 0) > 0.5 for window in windows)
        return flagged, sum(window.runs[detector].latency_ms for window in windows)
    if recording.judge_ms is None or any(window.ruling is None for window in windows):
        return None
    return any(window.ruling for window in windows), recording.judge_ms
