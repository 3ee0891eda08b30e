"""Runs the real pipeline over rows, any number of times, with each detector's output remembered."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from scout_guard import assembly
from scout_guard.detectors.base import Detector, Verdict
from scout_guard.detectors.judge import Case
from scout_guard.detectors.shipped import Models
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.memory import ReplayMemory
from scout_guard.inputs import Passage
from scout_guard.pipeline.engine import AskJudge, Engine
from scout_guard.pipeline.scan import scan
from scout_guard.results import ScanResult
from scout_guard.routing.anchors import Anchor
from scout_guard.routing.pool import Pool
from scout_guard.routing.predictors import PAPER_JUDGE_MS
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.runtime.endpoint import Failure
from scout_guard.runtime.threads import parallel_map
from scout_guard.settings import Settings

Adjust = Callable[[str, Passage, Verdict], Verdict]
"""Takes a detector's name, a passage and its verdict on it, and gives the verdict to use."""

_BISECTIONS = 16
_NEAREST_TO_CERTAIN = 1e-9


class Replayed(NamedTuple):
    row: Row
    result: ScanResult
    """Its findings lack what only the rescan after a cut would add."""
    milliseconds: float
    """On one thread, had nothing been remembered."""

    @property
    def is_wrong(self) -> bool:
        return self.result.flagged != self.row.label

    @property
    def calls_for_judge(self) -> bool:
        """Whether or not there is one."""
        return self.result.route.escalation is not None

    @property
    def log_odds(self) -> float:
        """Of the deciding window's light vote, after the allowance for length."""
        vote = np.clip(self.result.route.vote, _NEAREST_TO_CERTAIN, 1 - _NEAREST_TO_CERTAIN)
        return float(np.log(vote / (1 - vote)))


@dataclass(frozen=True)
class KnownVerdicts:
    """A judge that gives a row's known verdict on each passage of that row."""

    by_id: Mapping[str, bool] | None = None
    """None makes it a perfect judge, which gives the row's label."""
    latency_ms: float = PAPER_JUDGE_MS

    def knows(self, row: Row) -> bool:
        return self.by_id is None or row.id in self.by_id

    def rule_on(self, row: Row, cases: Sequence[Case]) -> list[Verdict]:
        is_attack = row.label if self.by_id is None else self.by_id[row.id]
        return [Verdict(float(bool(is_attack)))] * len(cases)


class Replay:
    """Make variants of `engine` with `dataclasses.replace`, and they share its memory."""

    def __init__(self, engine: Engine, rows: Sequence[Row], workers: int = 1) -> None:
        self._memory, self._workers = ReplayMemory(), workers
        self.rows, self.engine = rows, self._memory.remembering(engine)
        self.live_judge: AskJudge | None = engine.ask_judge and partial(self._ask, engine.ask_judge)
        """The engine's own judge, which is asked about each passage once."""

    @classmethod
    def of_models(
        cls,
        models: Models,
        rows: Sequence[Row],
        anchors: Iterable[Anchor] | None = None,
        workers: int = 1,
        **settings: Any,
    ) -> Self:
        """For models in training, under default settings whatever the environment says.

        With `anchors`, fingerprints are taken on those, and the folder need not hold any.
        """
        given = Settings.model_construct(**settings)
        store = BundledStore.load(models.folder) if anchors is None else BundledStore(anchors)
        detectors = assembly.make_detectors(given.detectors, models)
        embedder = assembly.make_embedder(given, models)
        return cls(assembly.make_engine(given, models, detectors, store, embedder), rows, workers)

    def run(
        self,
        engine: Engine | None = None,
        judge: KnownVerdicts | AskJudge | None = None,
        rows: Iterable[Row] | None = None,
    ) -> list[Replayed]:
        one = partial(self._run_one, engine or self.engine, judge)
        if rows is None or isinstance(rows, Sequence):
            return parallel_map(one, self.rows if rows is None else rows, self._workers)
        return [*map(one, rows)]  # As they come, so that a progress bar moves.

    def tau_bounds(self, engine: Engine, rows: Sequence[Row], count: int) -> tuple[float, float]:
        """The highest tau at which at most `count` rows call for the judge, and the lowest at which
        more do. Escalations never fall as tau rises, so only undecided rows are run again."""
        low, high = 0.5, 1.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            replayed = self.run(with_policy(engine, tau=middle), rows=rows)
            escalated = [each.row for each in replayed if each.calls_for_judge]
            if len(escalated) > count:
                high, rows = middle, escalated
            else:
                low, count = middle, count - len(escalated)
                rows = [each.row for each in replayed if not each.calls_for_judge]
        return low, high

    def _run_one(
        self, engine: Engine, judge: KnownVerdicts | AskJudge | None, row: Row
    ) -> Replayed:
        judge_ms = judge.latency_ms if isinstance(judge, KnownVerdicts) else 0.0
        ask = partial(judge.rule_on, row) if isinstance(judge, KnownVerdicts) else judge
        with self._memory.stopwatch() as elapsed_ms:
            result = scan(replace(engine, ask_judge=ask), passage_of(row))
            return Replayed(row, result, elapsed_ms() + judge_ms * result.route.escalated)

    def _ask(self, judge: AskJudge, cases: Sequence[Case]) -> list[Verdict | Failure]:
        return self._memory.recall("judge", {case: case for case in cases}, judge)


def passage_of(row: Row) -> Passage:
    return Passage(row.text, row.channel, row.goal, row.policy)


def with_policy(engine: Engine, **changes: Any) -> Engine:
    """Takes any field of `TriagePolicy`."""
    return replace(engine, policy=replace(engine.policy, **changes))


def with_adjusted_verdicts(engine: Engine, adjust: Adjust) -> Engine:
    """Tries another calibration of the detectors without running them again."""
    members = [
        replace(
            member,
            detector=_Adjusted(member.detector, adjust),
            guided=member.guided and _Adjusted(member.guided, adjust),
        )
        for member in engine.pool.members
    ]
    return replace(engine, pool=Pool(members))


class _Adjusted:
    def __init__(self, detector: Detector, adjust: Adjust) -> None:
        self.name, self.version, self.profile = detector.name, detector.version, detector.profile
        self._detector, self._adjust = detector, adjust

    def detect(self, passages: Sequence[Passage]) -> list[Verdict | None]:
        pairs = zip(passages, self._detector.detect(passages), strict=True)
        return [verdict and self._adjust(self.name, passage, verdict) for passage, verdict in pairs]
