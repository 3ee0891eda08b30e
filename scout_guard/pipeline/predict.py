"""Predict: retrieve each window's anchors, and plan which detectors are to read it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scout_guard import telemetry
from scout_guard.inputs import Channel, Passage
from scout_guard.pipeline.document import Document
from scout_guard.pipeline.engine import Engine
from scout_guard.routing.index import Neighbours
from scout_guard.routing.predictors import Opinion
from scout_guard.routing.triage import Plan, plan
from scout_guard.runtime.endpoint import Failure

Opinions = Mapping[str, Opinion] | Failure
"""An LLM predictor's, on a whole input. After a failure, the embedded predictor acts alone."""


class WindowBatch(NamedTuple):
    """Windows that go through the detectors together."""

    channel: Channel
    texts: Sequence[str]
    neighbours: Neighbours
    plan: Plan


def consult(engine: Engine, document: Document) -> Opinions:
    if not engine.router.llm:
        return {}
    return engine.router.consult(document.subject.with_text(document.shown.strip()))


def predict(engine: Engine, passages: Sequence[Passage], opinions: Opinions) -> WindowBatch:
    """The passages are windows of one input. The batch does not hold them, since detectors keep
    their work on a passage for as long as it lives."""
    channel, opinions = passages[0].channel, {} if isinstance(opinions, Failure) else opinions
    with telemetry.span("retrieve", passages=len(passages)):
        neighbours = engine.router.retrieve(passages)
    with telemetry.span("predict", predictor="embedded"):
        predictions = engine.router.predict(neighbours)
        planned = plan(engine.pool, channel, predictions, opinions, engine.policy)
    return WindowBatch(channel, [each.text for each in passages], neighbours, planned)
