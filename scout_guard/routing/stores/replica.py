"""A copy of a store's tables in memory, which follows other processes' writes."""

import logging
import os
import threading
import time
import weakref
from contextlib import suppress

from scout_guard.errors import ScoutGuardError, StoreUnavailable
from scout_guard.routing.stores.chroma_worker import Tables
from scout_guard.routing.stores.locations import Location
from scout_guard.runtime.threads import Task

POLL_SECONDS = 1.0

_log = logging.getLogger("scout_guard")
_replicas: "weakref.WeakSet[Replica]" = weakref.WeakSet()


class Replica:
    def __init__(self, location: Location) -> None:
        self.location = location
        self._busy = threading.Lock()
        self._next_poll = time.monotonic() + POLL_SECONDS
        self._is_failing = False
        self._stamp = location.stamp()
        self.tables: Tables = {}
        """Replaced whole and never changed, so readers need no lock."""
        is_read = False
        if self._stamp is not None:
            with suppress(StoreUnavailable):
                self.tables, is_read = location.read()["shelves"], True
        if not is_read:  # A new store, or a folder whose snapshot must be made again.
            self.write({})
        _replicas.add(self)

    def write(self, changes: Tables) -> None:
        with self._busy:
            snapshot = self.location.write(changes)
            self.tables = snapshot["shelves"]
            if self.location.is_remote:  # Spares the next poll a worker process.
                self._stamp = snapshot["stamp"]

    def refresh(self) -> None:
        """Catch up with the store now."""
        with self._busy:
            self._catch_up()

    def follow(self) -> None:
        """Catch up with the store, without ever waiting for a server or for a write."""
        if not self.location.is_remote:
            self._poll()
        elif (now := time.monotonic()) >= self._next_poll:
            self._next_poll = now + POLL_SECONDS
            Task(self._poll)

    def _poll(self) -> None:
        if not self._busy.acquire(blocking=False):
            return
        try:
            self._catch_up()
            self._is_failing = False
        except ScoutGuardError as error:
            if not self._is_failing:
                _log.warning("%s; its last known content stays in use", error)
            self._is_failing = True
        finally:
            self._busy.release()

    def _catch_up(self) -> None:
        if (stamp := self.location.stamp()) != self._stamp:
            if stamp is None:
                raise StoreUnavailable(f"the store at {self.location.name} is gone")
            self.tables, self._stamp = self.location.read()["shelves"], stamp


def _release_locks() -> None:
    """A forked child has none of the threads that held them."""
    for replica in _replicas:
        replica._busy = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_locks)
