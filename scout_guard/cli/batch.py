"""Scans many files at once, and gives their reports in order."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from scout_guard.cli.file_reports import FileReport, report_on
from scout_guard.cli.inputs import channel_of, source_of
from scout_guard.cli.walk import STDIN
from scout_guard.errors import ScanFailed, ScoutGuardError
from scout_guard.guard import Guard
from scout_guard.inputs import Channel
from scout_guard.runtime.threads import parallel_map
from scout_guard.settings import Settings

_FILES_AT_ONCE = 32
_FILES_A_TASK = 4
_BYTES_A_PROCESS = 1_000_000
"""Less work than this does not repay starting one."""

_own_guard: Guard
"""In a worker process."""


def scan_files(
    guard: Guard, paths: Sequence[Path], channel: Channel | None, goal: str | None
) -> Iterator[FileReport]:
    if (processes := _processes(guard, paths)) > 1:
        yield from _in_processes(guard.settings, paths, channel, goal, processes)
        return
    scan = partial(_scan, guard, channel, goal)
    for start in range(0, len(paths), _FILES_AT_ONCE):
        yield from parallel_map(scan, paths[start : start + _FILES_AT_ONCE], guard.workers)


def _scan(guard: Guard, channel: Channel | None, goal: str | None, path: Path) -> FileReport:
    channel = channel or channel_of(path)
    try:
        result = guard.scan_file(source_of(path), channel=channel, goal=goal)
    except ScoutGuardError as error:
        return FileReport(path, channel, error=str(error))
    return report_on(path, channel, result)


def _processes(guard: Guard, paths: Sequence[Path]) -> int:
    """Reading text holds the interpreter's lock, so threads leave processors idle. But servers,
    stores, large models and exporters of traces are each meant to have one process."""
    settings = guard.settings
    is_shared = settings.judge_model or settings.predictor or settings.store or settings.embedder
    is_traced = any(name.startswith("OTEL_EXPORTER") for name in os.environ)
    if is_shared or is_traced or settings.detectors or not all(map(_is_ordinary, paths)):
        return 1
    sizes = [path.stat().st_size for path in paths if os.path.isfile(path)]  # noqa: PTH113
    besides_largest = sum(sizes) - max(sizes, default=0)
    return min(guard.workers, len(paths), 1 + besides_largest // _BYTES_A_PROCESS)


def _is_ordinary(path: Path) -> bool:
    """Standard input and pipes do not reach another process."""
    return path != STDIN and not path.is_relative_to("/dev")


def _in_processes(
    settings: Settings, paths: Sequence[Path], channel: Channel | None, goal: str | None, count: int
) -> Iterator[FileReport]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(count, get_context("spawn"), _start_worker, (settings,))
    try:
        size = _FILES_A_TASK if len(paths) > count * _FILES_AT_ONCE else 1
        yield from pool.map(partial(_scan_in_worker, channel, goal), paths, chunksize=size)
    except BrokenProcessPool:
        raise ScanFailed("a worker process ended early, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(settings: Settings) -> None:
    global _own_guard
    _own_guard = Guard(**dict(settings.model_copy(update={"threads": 1})))


def _scan_in_worker(channel: Channel | None, goal: str | None, path: Path) -> FileReport:
    return _scan(_own_guard, channel, goal, path)
