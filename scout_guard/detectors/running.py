"""Runs detectors side by side, and turns any misbehaviour into `ScanFailed`."""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from scout_guard.detectors.base import ATTACKS, Detector, Verdict
from scout_guard.errors import ScanFailed
from scout_guard.inputs import Passage
from scout_guard.runtime.threads import Task, parallel_map, stop_if_cancelled

Verdicts = dict[int, Verdict | None]
"""One detector's verdicts, by the index of the passage."""

_CHUNKS_PER_THREAD = 4


class Job(NamedTuple):
    detector: Detector
    indices: Sequence[int]
    """Of the passages that it is to read, in order."""
    may_hang: bool


Observer = Callable[[Job], AbstractContextManager[object]]


def run_jobs(
    jobs: Sequence[Job],
    passages: Sequence[Passage],
    threads: int,
    timeout: float,
    observe: Observer = nullcontext,
) -> list[Verdicts]:
    """Each job's verdicts. A detector that may hang gets a thread of its own, and a deadline."""
    deadline = time.monotonic() + timeout
    run = partial(_run, passages, observe)
    tasks = [Task(partial(run, job)) if job.may_hang else None for job in jobs]
    others = iter(_run_together([job for job in jobs if not job.may_hang], run, threads))
    results = []
    for job, task in zip(jobs, tasks, strict=True):
        try:
            results.append(task.join(deadline) if task else next(others))
        except TimeoutError:
            raise ScanFailed(f"detector '{job.detector.name}' took over {timeout:g} s") from None
    return results


def _run_together(
    jobs: Sequence[Job], run: Callable[[Job], Verdicts], threads: int
) -> list[Verdicts]:
    """Spread the passages over threads. All detectors read a passage on the same thread, one after
    another, so that those on one network share its forward pass."""
    if threads <= 1 or not jobs:
        return [*map(run, jobs)]
    indices = sorted({index for job in jobs for index in job.indices})
    size = -(-len(indices) // (threads * _CHUNKS_PER_THREAD))
    results: list[Verdicts] = [{} for _ in jobs]

    def run_chunk(bounds: tuple[int, int]) -> None:
        for job, verdicts in zip(jobs, results, strict=True):
            first, last = (bisect_left(job.indices, bound) for bound in bounds)
            if first < last:
                verdicts.update(run(job._replace(indices=job.indices[first:last])))

    parallel_map(run_chunk, [*pairwise([*indices[::size], indices[-1] + 1])], threads)
    return results


def _run(passages: Sequence[Passage], observe: Observer, job: Job) -> Verdicts:
    stop_if_cancelled()
    own = [passages[index] for index in job.indices]
    with observe(job):
        try:
            verdicts = list(job.detector.detect(own))
            if len(verdicts) == len(own) and all(map(_is_valid, verdicts, own)):
                return dict(zip(job.indices, verdicts, strict=True))
            problem = (
                "did not give each passage a probability from 0 to 1, spans inside it "
                "and a known reason"
            )
        except ScanFailed:
            raise
        except Exception as error:
            problem = f"raised {type(error).__name__}"
        # Raised out here, so that the cause, whose message may quote the text, is not attached.
        raise ScanFailed(f"detector '{job.detector.name}' {problem}")


def _is_valid(verdict: Verdict | None, passage: Passage) -> bool:
    if verdict is None:
        return True
    for start, end in (*verdict.spans, *verdict.requests):
        if not 0 <= start < end <= len(passage.text):
            return False
    return 0 <= verdict.probability <= 1 and (verdict.reason is None or verdict.reason in ATTACKS)
