"""Escalate: the judge settles the doubtful windows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scout_guard import telemetry
from scout_guard.detectors.base import Verdict
from scout_guard.detectors.judge import JUDGE, Case, Judge
from scout_guard.inputs import Span
from scout_guard.pipeline.document import Document
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.tally import Decision, Mark, Tally
from scout_guard.runtime.endpoint import Failure

_MAX_PASSAGE_CHARACTERS = 3000


class Assessment(NamedTuple):
    """The last word on a stretch of the view: one window, or several that were judged together."""

    span: Span
    decision: Decision
    """The light verdict on its riskiest window."""
    score: float
    marks: Sequence[Mark]
    """What to cut, in offsets from the start of the stretch."""
    is_judged: bool = False


class Escalation(NamedTuple):
    assessments: list[Assessment]
    judge_calls: int = 0
    judge_error: str | None = None


def light_assessments(document: Document, tally: Tally) -> list[Assessment]:
    return [
        Assessment(span, decision, round(decision.vote, 6), decision.marks)
        for span, text in document.windows
        if (decision := tally.decisions.get(text))
    ]


def escalate(engine: Engine, document: Document, tally: Tally) -> Escalation:
    """Neighbouring doubtful windows go as one passage, the riskiest first. Past the cap on calls,
    the light vote stands."""
    light = light_assessments(document, tally)
    doubtful = [each for each in light if each.decision.doubt]
    if not engine.ask_judge or not doubtful:
        return Escalation(light)
    groups = sorted(_neighbouring(doubtful), key=lambda group: -_riskiest(group).score)
    shown = document.shown
    texts = [shown[slice(*_extent(group))] for group in groups]
    cases: dict[str, Case] = {}
    for text, group in zip(texts, groups, strict=True):
        if text not in cases and len(cases) < engine.settings.judge_max_calls:
            cases[text] = Case.within(
                document.view.text, _extent(group), document.subject.with_text(text)
            )
    rulings = dict(zip(cases, engine.ask_judge([*cases.values()]), strict=True))
    assessments = [each for each in light if not each.decision.doubt]
    for text, group in zip(texts, groups, strict=True):
        assessments += _settle(engine, group, rulings.get(text))
    return Escalation(assessments, len(cases), _causes([*rulings.values()]))


def ask(judge: Judge, cases: Sequence[Case]) -> Sequence[Verdict | Failure]:
    with telemetry.span("judge", calls=len(cases)) as span:
        span.set_attribute("gen_ai.request.model", judge.endpoint.model)
        rulings = judge.rule_on(cases)
        if cause := _causes(rulings):
            telemetry.mark_failed(span, cause)
            telemetry.count_error(JUDGE, cause)
        return rulings


def _neighbouring(windows: Sequence[Assessment]) -> Iterator[list[Assessment]]:
    group = [windows[0]]
    for window in windows[1:]:
        (start, end), (next_start, next_end) = _extent(group), window.span
        # Windows overlap, unless the overlap was only a space.
        if next_start > end + 1 or next_end - start > _MAX_PASSAGE_CHARACTERS:
            yield group
            group = []
        group.append(window)
    yield group


def _settle(
    engine: Engine, group: list[Assessment], ruling: Verdict | Failure | None
) -> list[Assessment]:
    (start, end), riskiest = _extent(group), _riskiest(group)
    whole, decision = (0, end - start), riskiest.decision
    if isinstance(ruling, Verdict):
        spans = (ruling.spans or [whole]) if ruling.probability else []
        marks = [Mark(span, JUDGE, ruling.reason or decision.reason) for span in spans]
        return [Assessment((start, end), decision, ruling.probability, marks, is_judged=True)]
    if ruling and engine.settings.on_judge_failure == "flag":
        marks = [Mark(whole, "unjudged", "unjudged")]
        return [Assessment((start, end), decision, riskiest.score, marks)]
    return group


def _extent(group: Sequence[Assessment]) -> Span:
    return group[0].span[0], group[-1].span[1]


def _riskiest(group: Sequence[Assessment]) -> Assessment:
    return max(group, key=lambda window: window.score)


def _causes(rulings: Sequence[Verdict | Failure]) -> str | None:
    return "; ".join(sorted({each.cause for each in rulings if isinstance(each, Failure)})) or None
