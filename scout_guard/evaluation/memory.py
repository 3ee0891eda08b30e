"""Parts of an engine that do each piece of work once, and remember how long it took."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from scout_guard.detectors.base import Detector, Verdict
from scout_guard.inputs import Passage
from scout_guard.pipeline.engine import Engine
from scout_guard.routing.pool import Member, Pool
from scout_guard.routing.predictors import History, Opinion, Predictor
from scout_guard.runtime.endpoint import Failure

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class _Usage:
    work: set[Hashable] = field(default_factory=set)
    fresh_ms: float = 0.0
    """The time spent on work that was not remembered."""


_usage: ContextVar[_Usage] = ContextVar("usage")


class ReplayMemory:
    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._costs: dict[Hashable, float] = {}

    @contextmanager
    def stopwatch(self) -> Iterator[Callable[[], float]]:
        """Gives the milliseconds that the block has taken, had nothing been remembered."""
        usage, started = _Usage(), time.perf_counter()

        def read() -> float:
            own_ms = max(0.0, (time.perf_counter() - started) * 1000 - usage.fresh_ms)
            return own_ms + sum(self._costs[work] for work in usage.work)

        token = _usage.set(usage)
        try:
            yield read
        finally:
            _usage.reset(token)

    def recall(
        self,
        part: Hashable,
        questions: Mapping[Hashable, T],
        answer: Callable[[list[T]], Sequence[R]],
        account: Hashable = None,
    ) -> list[R]:
        """A part's answers to some questions, by their keys. Only the new ones are asked.

        Parts that name one `account` share their work, and are charged for it once.
        """
        usage, account = _usage.get(_Usage()), account or part
        if new := [key for key in questions if (part, key) not in self._answers]:
            started = time.perf_counter()
            answers = answer([questions[key] for key in new])
            elapsed_ms = (time.perf_counter() - started) * 1000
            usage.fresh_ms += elapsed_ms
            for key, each in zip(new, answers, strict=True):
                cost = max(elapsed_ms / len(new), self._costs.get((account, key), 0))
                self._costs[account, key], self._answers[part, key] = cost, each
        usage.work.update((account, key) for key in questions)
        return [self._answers[part, key] for key in questions]

    def recall_one(self, part: Hashable, key: Hashable, answer: Callable[[], R]) -> R:
        return self.recall(part, {key: None}, lambda _: [answer()])[0]

    def remembering(self, engine: Engine) -> Engine:
        """The same engine, without its judge or the rescan of what it cuts."""
        router = engine.router
        return replace(
            engine,
            read=lambda subject: self.recall_one("read", subject, partial(engine.read, subject)),
            router=replace(
                router,
                retrieve=lambda passages: self.recall_one(
                    "retrieve", (*map(_key, passages),), partial(router.retrieve, passages)
                ),
                llm=_RememberingPredictor(self, router.llm) if router.llm else None,
            ),
            pool=Pool([*map(self._remembering_member, engine.pool.members)]),
            ask_judge=None,
            verifies_cuts=False,
        )

    def _remembering_member(self, member: Member) -> Member:
        # The shipped specialists are heads on one network.
        account = "specialists" if member.speciality and not member.may_hang else None
        return replace(
            member,
            detector=_RememberingDetector(self, member.detector, account, is_guided=False),
            guided=member.guided
            and _RememberingDetector(self, member.guided, account, is_guided=True),
        )


class _RememberingDetector:
    def __init__(
        self, memory: ReplayMemory, detector: Detector, account: str | None, *, is_guided: bool
    ) -> None:
        self.name, self.version, self.profile = detector.name, detector.version, detector.profile
        self._memory, self._detector = memory, detector
        self._part, self._account = (detector.name, is_guided), account and (account, is_guided)

    def detect(self, passages: Sequence[Passage]) -> list[Verdict | None]:
        questions = {_key(passage): passage for passage in passages}
        return self._memory.recall(self._part, questions, self._detector.detect, self._account)


class _RememberingPredictor:
    def __init__(self, memory: ReplayMemory, predictor: Predictor) -> None:
        self.name, self._memory, self._predictor = predictor.name, memory, predictor

    def predict(
        self, sample: Passage, histories: Sequence[History]
    ) -> Mapping[str, Opinion] | Failure:
        ask = partial(self._predictor.predict, sample, histories)
        return self._memory.recall_one("predictor", _key(sample), ask)


def _key(passage: Passage) -> Hashable:
    """Not the passage itself: detectors keep their work on one for as long as it lives."""
    return passage.text, passage.channel, passage.goal, passage.policy
