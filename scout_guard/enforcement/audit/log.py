"""Appends entries to a file that any number of threads and processes share."""

import json
import os
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from scout_guard import telemetry
from scout_guard.enforcement.audit.entries import Entry
from scout_guard.enforcement.reports import Report, log

_LOCK_WAIT_SECONDS = 0.25


class AuditLog:
    """The file is opened for each entry, so it can be rotated or deleted at any time."""

    def __init__(self, path: Path, excerpts: bool = False) -> None:
        self.path, self.excerpts = path.expanduser().absolute(), excerpts
        self._lost = 0

    def write(self, report: Report, texts: Sequence[str] = ()) -> None:
        """Never raises. A run of failures is logged once, and counted in the next entry."""
        lost, self._lost = self._lost, 0
        try:
            entry = Entry.of(report, texts, excerpts=self.excerpts, lost=lost)
            fields = entry.model_dump(mode="json", exclude_defaults=True)
            _append(self.path, f"{json.dumps(fields)}\n".encode())  # ASCII, so safe to `tail`.
        except Exception as error:
            self._lost += lost + 1
            telemetry.count_error("audit", type(error).__name__)
            if not lost:
                cause = error.strerror if isinstance(error, OSError) else type(error).__name__
                log.error("cannot write the audit log %s (%s); scans go on", self.path, cause)


def open_private(path: str | Path, flags: int) -> int:
    """An opener for a file that may hold scanned text.

    An existing file that everyone may use becomes its owner's alone. One that is only shared with
    a group was set up so on purpose, and is left as it is.
    """
    descriptor = os.open(path, flags, 0o600)
    try:
        mode = os.fstat(descriptor).st_mode
        if sys.platform != "win32" and stat.S_ISREG(mode) and mode & stat.S_IRWXO:
            os.fchmod(descriptor, 0o600)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _append(path: Path, line: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    # Without O_NONBLOCK, a pipe that nobody reads would hold up the scan.
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
    descriptor = open_private(path, flags)
    try:
        with _locked(descriptor) as is_locked:
            if is_locked and _ends_in_torn_line(descriptor):
                line = b"\n" + line
            while line:  # The write after a short one raises the cause.
                line = line[os.write(descriptor, line) :]
    finally:
        os.close(descriptor)


def _ends_in_torn_line(descriptor: int) -> bool:
    size = os.fstat(descriptor).st_size
    return size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"


@contextmanager
def _locked(descriptor: int) -> Iterator[bool]:
    """Gives up soon, since its holder may be stopped. One write to append is whole even so."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.001)
        except OSError:  # The file system has no locks.
            break
        else:
            try:
                yield True
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would not free it after a fork.
            return
    yield False
