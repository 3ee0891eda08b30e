"""Runs every detector once on every window, so that any routing can be replayed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from scout_guard.detectors.base import Detector, Verdict
from scout_guard.detectors.judge import JUDGE, Case
from scout_guard.detectors.running import detect
from scout_guard.evaluation.datasets import Row
from scout_guard.guard import Guard
from scout_guard.inputs import Passage
from scout_guard.pipeline.document import windows_of
from scout_guard.reading import read, readable_text
from scout_guard.routing.anchors import Vectors
from scout_guard.routing.predictors import PAPER_JUDGE_MS
from scout_guard.routing.triage import Outlook, advise
from scout_guard.runtime.endpoint import Failure


class Run(NamedTuple):
    vote: float | None
    latency_ms: float


@dataclass(frozen=True)
class Window:
    outlook: Outlook
    vector: Vectors
    tokens: int
    runs: Mapping[str, Run]
    screened_runs: Mapping[str, Run]
    """The same, with the router's stand-ins."""
    ruling: bool | None
    """The judge's verdict, if there is one."""


@dataclass(frozen=True)
class Recording:
    row: Row
    windows: list[Window]
    is_learned_attack: bool
    reading_ms: float
    routing_ms: float
    judge_ms: float | None
    """None if the row has no judge's verdict."""


@dataclass(frozen=True)
class Recorder:
    """Asks the guard's judge about every window, unless recorded verdicts are given."""

    guard: Guard
    verdicts: Mapping[str, bool] = field(default_factory=dict)
    """By row id. A row's verdict stands for each of its windows."""
    verdict_ms: float = PAPER_JUDGE_MS

    def record(self, row: Row) -> Recording:
        engine = self.guard.engine
        router, clock = engine.router, _Stopwatch()
        view = read(row.text)
        learned = engine.overrides.apply(view, row.channel)
        spans = {text: span for span, text in windows_of(view)}
        passages = [Passage(text, row.channel, row.goal, row.policy) for text in spans]
        tokens = [len(router.vocabulary.encode(passage)) for passage in passages]
        reading_ms = clock.lap()
        if not passages:
            judge_ms = (
                0.0 if row.id in self.verdicts or (engine.judge and not self.verdicts) else None
            )
            return Recording(row, [], bool(learned), reading_ms, 0.0, judge_ms)

        outlooks = router.survey(passages)
        if engine.predictor:
            sample = Passage(readable_text(row.text), row.channel, row.goal, row.policy)
            if not isinstance(advice := router.consult(engine.predictor, sample), Failure):
                outlooks = [
                    advise(each, advice, JUDGE, binding=router.rule.hard_votes) for each in outlooks
                ]
        routing_ms = clock.lap()

        rulings = [self.verdicts.get(row.id)] * len(passages)
        judge_ms = self.verdict_ms if row.id in self.verdicts else None
        if engine.judge and not self.verdicts:
            answers = engine.judge.rule_on(
                [Case.within(view.text, spans[p.text], p) for p in passages]
            )
            rulings = [
                each.probability > 0 if isinstance(each, Verdict) else None for each in answers
            ]
            judge_ms = clock.lap()

        vectors = router.embedder.embed(passages)
        windows = [
            Window(outlook, vector, count, *self._run_all(passage), ruling)
            for passage, outlook, vector, count, ruling in zip(
                passages, outlooks, vectors, tokens, rulings, strict=True
            )
        ]
        return Recording(row, windows, bool(learned), reading_ms, routing_ms, judge_ms)

    def _run_all(self, passage: Passage) -> tuple[dict[str, Run], dict[str, Run]]:
        runs = {each.name: self._run(each, passage) for each in self.guard.detectors}
        stand_ins = self.guard.engine.router.stand_ins
        return runs, runs | {name: self._run(each, passage) for name, each in stand_ins.items()}

    def _run(self, detector: Detector, passage: Passage) -> Run:
        clock = _Stopwatch()
        verdict = detect([(detector, [passage])], 1, self.guard.settings.detector_timeout)[0][0]
        return Run(verdict.probability if verdict else None, clock.lap())


class _Stopwatch:
    def __init__(self) -> None:
        self._last = time.perf_counter()

    def lap(self) -> float:
        started, self._last = self._last, time.perf_counter()
        return (self._last - started) * 1000
