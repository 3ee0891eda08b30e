"""The fingerprint store on Chroma. Needs the `chroma` extra.

It holds only what was added to the bundled store. Whatever is derived from an anchor lies in a
table named for the version that derived it, under a key that holds a digest of the anchor. So
nothing stale can be found, nothing has to be migrated, and two releases can share a store.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from scout_guard.errors import ConfigurationError, StoreUnavailable, requires_extra
from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.arrays import Vectors
from scout_guard.routing.stores.base import Store
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.routing.stores.chroma_worker import VECTORS, Tables
from scout_guard.routing.stores.locations import locate
from scout_guard.routing.stores.replica import Replica

T = TypeVar("T")

_ADDED = "anchors/added"

_log = logging.getLogger("scout_guard")


def open_store(location: str, bundled: BundledStore) -> "ChromaStore":
    """Open a folder or a server's URL, as an addition to `bundled`."""
    with requires_extra("chroma"):
        for package in ("chromadb", "filelock"):  # Only the worker process imports them.
            if not find_spec(package):
                raise ModuleNotFoundError(name=package)
    return ChromaStore(location, bundled)


def require_persistent(store: Store) -> "ChromaStore":
    """The store itself, for work that would be wasted on one that ends with the process."""
    if not isinstance(store, ChromaStore):
        raise ConfigurationError("name a store with --store or SCOUT_GUARD_STORE")
    return store


class ChromaStore:
    """Reads come from memory. Any number of threads, processes and forks may share a location."""

    def __init__(self, location: str, bundled: BundledStore) -> None:
        self._bundled = bundled
        self._shipped = {anchor.id: anchor for anchor in bundled.anchors()}
        self._replica = Replica(locate(location))
        self._revision, self._added = 0, self._replica.tables.get(_ADDED)
        self._derived: dict[tuple[str, str], Any] = {}
        """What this process derived, by table and key. It serves even if it cannot be saved.
        A flat dict changes in atomic steps, so it needs no lock, which a fork could inherit."""

    def __reduce__(self) -> tuple[Any, ...]:
        return open_store, (self._replica.location.name, self._bundled)

    def revision(self) -> str:
        self._replica.follow()
        if (added := self._replica.tables.get(_ADDED)) is not self._added:
            self._revision += added != self._added
            self._added = added
        return str(self._revision)

    def anchors(self) -> list[Anchor]:
        return sorted(self._by_id().values(), key=attrgetter("id"))

    def add_anchors(self, anchors: Iterable[Anchor]) -> None:
        rows = {anchor.id: anchor.to_row() for anchor in anchors}
        self._replica.write(self._unsaved() | {_ADDED: rows})

    def remove_anchor(self, anchor_id: str) -> bool:
        """Only an added anchor can be removed. Its records and vectors go with it."""
        self._replica.refresh()
        if anchor_id not in self._replica.tables.get(_ADDED, {}):
            return False
        changes: Tables = {_ADDED: {anchor_id: None}}
        for table, rows in self._replica.tables.items():
            if keys := [key for key in rows if _anchor_id(key) == anchor_id]:
                changes[table] = dict.fromkeys(keys)
        self._replica.write(changes)
        return True

    def records(self, detector: str, version: str) -> Mapping[str, Record]:
        rows = self._rows(_records_table(detector, version))
        own = {anchor_id: Record(*values) for anchor_id, values in rows.items()}
        return own | self._unreplaced(self._bundled.records(detector, version))

    def add_records(self, detector: str, version: str, records: Mapping[str, Record]) -> None:
        # A detector's probability may be a NumPy number, which JSON refuses.
        rows = {
            anchor_id: [None if probability is None else float(probability), *cost]
            for anchor_id, (probability, *cost) in records.items()
        }
        self._keep(_records_table(detector, version), rows)

    def vectors(self, embedder: str) -> Mapping[str, Vectors]:
        rows = self._rows(VECTORS + embedder)
        own = {anchor_id: np.array(values, np.float32) for anchor_id, values in rows.items()}
        return own | self._unreplaced(self._bundled.vectors(embedder))

    def add_vectors(self, embedder: str, vectors: Mapping[str, Vectors]) -> None:
        self._keep(VECTORS + embedder, {key: vector.tolist() for key, vector in vectors.items()})

    def save(self) -> None:
        """Write the records and vectors that are only in memory, or raise `StoreUnavailable`."""
        if unsaved := self._unsaved():
            self._replica.write(unsaved)

    def _by_id(self) -> dict[str, Anchor]:
        rows = self._replica.tables.get(_ADDED, {})
        return self._shipped | {anchor_id: Anchor(**row) for anchor_id, row in rows.items()}

    def _unreplaced(self, shipped: Mapping[str, T]) -> dict[str, T]:
        added = self._replica.tables.get(_ADDED, {})
        return {anchor_id: each for anchor_id, each in shipped.items() if anchor_id not in added}

    def _rows(self, table: str) -> dict[str, Any]:
        """By anchor id, and only those derived from the anchor as it now is."""
        rows = {key: row for (own, key), row in self._derived.copy().items() if own == table}
        rows |= self._replica.tables.get(table, {})
        anchors = self._by_id() if rows else {}
        return {_anchor_id(key): row for key, row in rows.items() if _is_current(key, anchors)}

    def _keep(self, table: str, rows: Mapping[str, Any]) -> None:
        anchors = self._by_id()
        for anchor_id in rows.keys() & anchors.keys():
            self._derived[table, _key(anchors[anchor_id])] = rows[anchor_id]
        try:
            self.save()
        except StoreUnavailable as error:
            _log.warning("%s; new fingerprints are kept in memory", error)

    def _unsaved(self) -> Tables:
        anchors, stored = self._by_id(), self._replica.tables
        unsaved: Tables = {}
        for (table, key), row in self._derived.copy().items():
            if key not in stored.get(table, ()) and _is_current(key, anchors):
                unsaved.setdefault(table, {})[key] = row
        return unsaved


def _records_table(detector: str, version: str) -> str:
    return f"records/{json.dumps([detector, version])}"


def _key(anchor: Anchor) -> str:
    content = anchor.channel + anchor.text + (f"\0{anchor.goal}" if anchor.goal else "")
    return f"{anchor.id}@{hashlib.sha256(content.encode(errors='surrogatepass')).hexdigest()[:16]}"


def _anchor_id(key: str) -> str:
    return key.rpartition("@")[0]


def _is_current(key: str, anchors: Mapping[str, Anchor]) -> bool:
    anchor = anchors.get(_anchor_id(key))
    return anchor is not None and _key(anchor) == key
