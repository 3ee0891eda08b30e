"""Runs detectors side by side, and turns any misbehaviour into `ScanFailed`."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from scout_guard.detectors.base import Detector, Verdict
from scout_guard.detectors.rules import Rules
from scout_guard.detectors.shipped import SKETCH
from scout_guard.detectors.tagger import Tagger
from scout_guard.errors import ScanFailed
from scout_guard.inputs import Passage
from scout_guard.runtime.threads import Task, parallel_map

Job = tuple[Detector, Sequence[Passage]]
Observer = Callable[[Job], AbstractContextManager[object]]

_SKETCHES_PER_THREAD = 2


def is_shipped(detector: Detector) -> bool:
    return isinstance(detector, Rules | Tagger)


def detect(
    jobs: Sequence[Job], threads: int, timeout: float, observe: Observer = nullcontext
) -> list[Sequence[Verdict | None]]:
    """Each job's verdicts. Detectors from elsewhere get a thread each, as they may hang."""
    deadline = time.monotonic() + timeout
    tasks = [None if is_shipped(job[0]) else Task(partial(_run, job, 1, observe)) for job in jobs]
    inline = [
        None if task else _run(job, threads, observe) for job, task in zip(jobs, tasks, strict=True)
    ]
    results = []
    for (detector, _), task, verdicts in zip(jobs, tasks, inline, strict=True):
        try:
            results.append(task.join(deadline) if task else verdicts or [])
        except TimeoutError:
            raise ScanFailed(f"detector '{detector.name}' took over {timeout:g} s") from None
    return results


def _run(job: Job, threads: int, observe: Observer) -> Sequence[Verdict | None]:
    detector, passages = job
    if isinstance(detector, Rules):
        threads = 1
    elif detector.name == SKETCH:
        threads = min(threads, len(passages) // _SKETCHES_PER_THREAD)
    with observe(job):
        try:
            if threads > 1:
                verdicts = parallel_map(lambda one: detector.detect([one])[0], passages, threads)
            else:
                verdicts = list(detector.detect(passages))
            if len(verdicts) == len(passages) and all(map(_is_valid, verdicts, passages)):
                return verdicts
            problem = "did not give each passage a probability from 0 to 1 and spans inside it"
        except ScanFailed:
            raise
        except Exception as error:
            problem = f"raised {type(error).__name__}"
        # Raised out here, so that the cause, whose message may quote the text, is not attached.
        raise ScanFailed(f"detector '{detector.name}' {problem}")


def _is_valid(verdict: Verdict | None, passage: Passage) -> bool:
    return verdict is None or (
        0 <= verdict.probability <= 1
        and all(0 <= start < end <= len(passage.text) for start, end in verdict.spans)
    )
