"""Work on threads that last for one call, so that none is left behind or lost in a fork."""

import asyncio
import atexit
import contextvars
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import TypeVar

from scout_guard.errors import ScanFailed

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 8
_EXIT_GRACE_SECONDS = 10
_cancelled: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("cancelled")
_running: dict[threading.Thread, threading.Event | None] = {}
"""The threads to wait for at exit, each with the event that cancels its work."""


@cache
def usable_processors() -> int:
    """Counts the container's CPU quota, which `os.cpu_count` ignores."""
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # No cgroup, or no quota.
        pass
    return min(count, _MAX_THREADS)


class Task(Future[R]):
    """A call on a thread of its own, in the caller's context so that spans nest."""

    def __init__(self, function: Callable[[], R], cancelled: threading.Event | None = None) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        context = contextvars.copy_context()
        if cancelled:
            context.run(_cancelled.set, cancelled)
        self._thread = threading.Thread(
            target=context.run, args=(self._run, function), name="scout-guard", daemon=True
        )
        _running[self._thread] = cancelled
        self._thread.start()

    def _run(self, function: Callable[[], R]) -> None:
        try:
            self.set_result(function())
        except BaseException as error:
            self.set_exception(error)
        finally:
            _running.pop(self._thread, None)

    def join(self, deadline: float | None = None) -> R:
        """The result once the thread is gone; TimeoutError past a `time.monotonic` deadline."""
        self._thread.join(None if deadline is None else max(0, deadline - time.monotonic()))
        _running.pop(self._thread, None)  # One that hangs must not hold up the exit as well.
        return self.result(timeout=0)


def parallel_map(function: Callable[[T], R], items: Sequence[T], workers: int) -> list[R]:
    """Like `map`, with the calling thread as one of the workers."""
    if min(workers, len(items)) <= 1:
        return [function(item) for item in items]
    waiting = list(enumerate(items))[::-1]
    results: dict[int, R] = {}

    def work() -> None:
        try:
            while True:
                try:
                    index, item = waiting.pop()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            waiting.clear()  # After an error, the other workers stop too.

    helpers = [Task(work) for _ in range(min(workers, len(items)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            helper.join()
    return [results[index] for index in range(len(items))]


async def off_loop(function: Callable[[], R]) -> R:
    """Await a call on its own thread: a slow judge would starve the loop's small shared pool."""
    cancelled = threading.Event()
    try:
        return await asyncio.wrap_future(Task(function, cancelled))
    finally:
        cancelled.set()


def stop_if_cancelled() -> None:
    """End work whose `off_loop` caller has gone."""
    if (cancelled := _cancelled.get(None)) and cancelled.is_set():
        raise ScanFailed("the scan was cancelled")


@atexit.register
def _finish_running_work() -> None:
    """Python aborts if it shuts down while a daemon thread is inside ONNX Runtime."""
    deadline, running = time.monotonic() + _EXIT_GRACE_SECONDS, _running.copy()
    for cancelled in filter(None, running.values()):
        cancelled.set()
    for thread in filter(threading.Thread.is_alive, running):
        thread.join(max(0, deadline - time.monotonic()))
