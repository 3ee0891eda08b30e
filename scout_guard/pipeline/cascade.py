"""Detect: cheap detectors first, and costly ones only where they could change the verdict."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from scout_guard import telemetry
from scout_guard.detectors.running import Job, Verdicts, run_jobs
from scout_guard.inputs import Passage
from scout_guard.pipeline.engine import Engine
from scout_guard.pipeline.predict import Opinions, WindowBatch, predict
from scout_guard.routing.arrays import Floats, Mask
from scout_guard.runtime.threads import parallel_map

_BATCH = 64
_NEGLIGIBLE_WEIGHT = 0.05
_CHEAP_PASSAGES_PER_THREAD = 4
"""With fewer, starting a thread takes longer than it saves."""


@dataclass
class Ballots:
    """What the detectors made of a batch, with a row for each window."""

    batch: WindowBatch
    verdicts: list[Verdicts]
    """By detector."""
    probabilities: Floats
    """NaN where a detector abstained or did not run."""
    ran: Mask
    counted: Mask
    """The screen runs even where it is distrusted, to tag requests, but its vote is not counted."""
    cast: Mask
    """The votes that count and are no abstentions."""
    predicted_ms: float = 0.0
    """For each window, the slowest detector of each stage."""


def detect(
    engine: Engine, subject: Passage, windows: Sequence[str], opinions: Opinions, threads: int = 1
) -> list[Ballots]:
    """A long input's batches run side by side, so that one's Python overlaps another's networks."""
    count = math.ceil(len(windows) / _BATCH)

    def run(number: int) -> Ballots:
        own = windows[number * len(windows) // count : (number + 1) * len(windows) // count]
        passages = [*map(subject.with_text, own)]
        batch = predict(engine, passages, opinions)
        return _Cascade(engine, batch, passages, max(1, threads // count)).run()

    return parallel_map(run, range(count), threads)


class _Cascade:
    def __init__(
        self, engine: Engine, batch: WindowBatch, passages: Sequence[Passage], threads: int
    ) -> None:
        self._engine, self._passages, self._threads = engine, passages, threads
        self._pool, self._plan, self._channel = engine.pool, batch.plan, batch.channel
        shape = self._plan.chosen.shape
        verdicts: list[Verdicts] = [{} for _ in self._pool.members]
        ran, counted, cast = np.zeros((3, *shape), np.bool_)
        self._ballots = Ballots(batch, verdicts, np.full(shape, np.nan), ran, counted, cast)

    def run(self) -> Ballots:
        chosen = self._plan.chosen
        deferred = chosen & self._pool.costly & self._plan.is_screened[:, None]
        self._run_stage(chosen & ~deferred)
        if np.count_nonzero(suspect := deferred & ~self._is_cleared()[:, None]):
            self._run_stage(suspect & self._has_a_say(), guided=True)
        if np.count_nonzero(reserves := self._reserves()):
            self._run_stage(reserves)
        return self._ballots

    def _is_cleared(self) -> Mask:
        """The windows on which the screen is under its bound, and no one objects."""
        policy, probabilities = self._engine.policy, self._ballots.probabilities
        is_low = probabilities[:, self._pool.screen or 0] < policy.skip_bound_on(self._channel)
        is_cleared: Mask = is_low & ~(probabilities > policy.threshold_on(self._channel)).any(1)
        return is_cleared

    def _has_a_say(self) -> Mask:
        """Where a detector's weight is not negligible beside those that could stand in for it."""
        weights = self._plan.weights
        heaviest = ((weights * self._plan.trusted)[:, None] * self._pool.stand_ins).max(2)
        has_a_say: Mask = weights >= _NEGLIGIBLE_WEIGHT * heaviest
        return has_a_say

    def _reserves(self) -> Mask:
        """For a class of attack on which no trusted detector has voted, all its other voters."""
        voters = self._pool.lineups[self._channel].voters
        covering = self._ballots.cast & self._plan.trusted & ~self._pool.abstainers
        if self._engine.policy.hard_votes:
            covering = self._plan.trusted
        reserves: Mask = (~(covering @ voters) @ voters.T) & ~self._ballots.counted
        return reserves

    def _run_stage(self, wanted: Mask, *, guided: bool = False) -> None:
        ballots, pool, due = self._ballots, self._pool, wanted.copy()
        if pool.screen is not None:
            due[:, pool.screen] = pool.lineups[self._channel].readers[pool.screen]
        due &= ~ballots.ran
        jobs = {
            column: Job((guided and member.guided) or member.detector, rows, member.may_hang)
            for column, member in enumerate(pool.members)
            if (rows := due[:, column].nonzero()[0].tolist())
        }
        threads = self._threads
        if not any(pool.members[column].is_costly for column in jobs):
            threads = min(threads, len(due) // _CHEAP_PASSAGES_PER_THREAD)
        timeout = self._engine.settings.detector_timeout
        results = run_jobs([*jobs.values()], self._passages, threads, timeout, _detector_span)
        for column, verdicts in zip(jobs, results, strict=True):
            ballots.verdicts[column].update(verdicts)
            for row, verdict in verdicts.items():
                if verdict:
                    ballots.probabilities[row, column] = verdict.probability
        ballots.ran |= due
        ballots.counted |= wanted
        ballots.cast = ballots.counted & ~np.isnan(ballots.probabilities)
        ballots.predicted_ms += float(
            (self._plan.predictions.latency_ms[:, :-1] * due).max(1).sum()
        )


def _detector_span(job: Job) -> AbstractContextManager[object]:
    return telemetry.span(f"detector.{job.detector.name}", passages=len(job.indices))
