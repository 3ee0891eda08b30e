"""Shares a server among the calls of every thread, and finds out how many it takes at once."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

_DOUBLING_SECONDS = 30
_OUTAGES_BEFORE_GIVING_UP = 2


class ServerDown(Exception):
    """The calls ahead found the server down. The message is their cause."""


@dataclass(eq=False)
class Slot:
    """One call's turn at the server."""

    granted: Future[None] = field(default_factory=Future)
    answers_before: int = 0
    """How many answers the server had given when the call was sent."""
    since: float = 0.0
    """When the server can have started on the call, at the latest. The deadline runs from here."""


class Slots:
    """Grants turns in the order of asking, to callers on any event loop."""

    def __init__(self, count: int) -> None:
        self._count = self._learned = count
        self._learned_at = 0.0
        self._answers = self._outages = 0
        self._waiting: dict[Slot, None] = {}
        self._running: set[Slot] = set()
        self._lock = threading.Lock()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[Slot]:
        slot = Slot()
        slot.granted.set_running_or_notify_cancel()  # So that a grant cannot race a cancellation.
        with self._lock:
            self._waiting[slot] = None
            self._grant()
        try:
            await asyncio.wrap_future(slot.granted)
            slot.since = time.monotonic()
            yield slot
        finally:
            with self._lock:
                self._waiting.pop(slot, None)
                self._running.discard(slot)
                self._grant()

    def note_answer(self, slot: Slot) -> None:
        """A server with few slots queues the other calls, so their deadlines start again.

        Only a call that can have been ahead counts, or steady traffic would keep a lost one alive.
        """
        with self._lock:
            self._answers, self._outages = self._answers + 1, 0
            for other in self._running:
                if other.answers_before >= slot.answers_before:
                    other.since = time.monotonic()

    def note_outage(self, cause: str) -> None:
        """Fails the waiting calls once the server is plainly down, or each would wait it out."""
        with self._lock:
            self._outages += 1
            if self._outages >= _OUTAGES_BEFORE_GIVING_UP:
                for slot in self._waiting:
                    slot.granted.set_exception(ServerDown(cause))
                self._waiting.clear()

    def shrink(self) -> bool:
        """For a call that was turned away as one too many. False if it was the only one."""
        with self._lock:
            if others := len(self._running) - 1:
                self._learned, self._learned_at = min(others, self._limit()), time.monotonic()
            return others > 0

    def _limit(self) -> int:
        """It grows back, since the refusal may have been a rate limit that has passed."""
        doublings = int((time.monotonic() - self._learned_at) / _DOUBLING_SECONDS)
        return min(self._count, self._learned << min(doublings, self._count.bit_length()))

    def _grant(self) -> None:
        while self._waiting and len(self._running) < self._limit():
            slot = next(iter(self._waiting))
            del self._waiting[slot]
            self._running.add(slot)
            slot.answers_before = self._answers
            slot.granted.set_result(None)
