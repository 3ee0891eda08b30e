"""Runs PDFium in processes of its own.

It is not thread-safe, cannot be interrupted, and parses hostile bytes in C++. Apart, a crash or a
hang costs one file, and several files are read at once.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from scout_guard.errors import InputTooLarge, ScanFailed
from scout_guard.reading.documents.extraction import Unreadable
from scout_guard.reading.documents.limits import Budget

TIMEOUT_SECONDS = 60
_SCRIPT = Path(__file__).with_name("pdfium_worker.py")
_MAX_WORKERS = 8


class _Worker:
    """It ends when its input is closed, so it does not outlive this process."""

    def __init__(self) -> None:
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", _SCRIPT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
            )
        except OSError as error:
            raise ScanFailed(f"the PDF reader did not start: {error.strerror}") from None
        if not (self.process.stdout and self.process.stdout.readline()):
            self.stop()
            raise ScanFailed("the PDF reader did not start; check that pypdfium2 can be imported")

    def ask(self, request: dict[str, int], data: bytes) -> tuple[dict[str, Any], bytes]:
        requests, answers = self.process.stdin, self.process.stdout
        assert requests and answers
        timer = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        timer.daemon = True
        timer.start()
        try:
            requests.writelines([json.dumps(request | {"size": len(data)}).encode(), b"\n", data])
            requests.flush()
            answer = json.loads(answers.readline())
            return answer, answers.read(answer["size"])
        except (OSError, ValueError):
            if timer.finished.wait(0.1):
                raise InputTooLarge(f"the PDF took more than {TIMEOUT_SECONDS} s to read") from None
            raise Unreadable("damaged") from None
        finally:
            timer.cancel()
            timer.join()

    def stop(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """A forked child must not talk to its parent's workers."""
        self._idle: list[_Worker] = []
        self._slots = threading.Semaphore(min(os.cpu_count() or 1, _MAX_WORKERS))

    def ask(self, request: dict[str, int], data: bytes) -> tuple[dict[str, Any], bytes]:
        with self._slots:
            worker = self._take()
            try:
                answer = worker.ask(request, data)
            except BaseException:
                worker.stop()
                raise
            self._idle.append(worker)
            return answer

    def stop(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    def _take(self) -> _Worker:
        with suppress(IndexError):
            while (worker := self._idle.pop()).process.poll() is not None:
                worker.stop()
            return worker
        return _Worker()


_pool = _Pool()
atexit.register(_pool.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_pool.reset)


def open_pdf(data: bytes, budget: Budget) -> tuple[list[dict[str, Any]], bytes]:
    """What is on each page, and a plain copy of the file."""
    limits = {"max_pages": budget.pages.left, "max_characters": budget.characters.left}
    answer, copy = _pool.ask(limits, data)
    if "cause" in answer:
        raise Unreadable(answer["cause"])
    budget.pages.spend(answer["count"])
    budget.characters.spend(sum(len(page.get("text", "")) for page in answer["pages"]))
    return answer["pages"], copy
