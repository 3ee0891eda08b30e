"""The fingerprint store on Chroma. Needs the `chroma` extra.

Whatever is derived from an anchor lies on a table named for the version that derived it, under a
key that holds a digest of the anchor's text. So nothing stale can be found, nothing has to be
migrated, and two releases can share a store.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

import numpy as np

from scout_guard.errors import ConfigurationError, StoreUnavailable, requires_extra
from scout_guard.routing.anchors import Anchor, Record, Store, Vectors
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.routing.stores.chroma_worker import VECTORS, Tables
from scout_guard.routing.stores.locations import locate
from scout_guard.routing.stores.replica import Replica

_SHIPPED, _ADDED = "anchors/shipped", "anchors/added"

_log = logging.getLogger("scout_guard")


def open_store(location: str, bundled: BundledStore) -> "ChromaStore":
    """Open a folder or a server's URL, and seed it with whatever it lacks of `bundled`."""
    with requires_extra("chroma"):
        for package in ("chromadb", "filelock"):  # Only the worker process imports them.
            if not find_spec(package):
                raise ModuleNotFoundError(name=package)
    return ChromaStore(location, bundled)


def lasting(store: Store) -> "ChromaStore":
    """The store itself, for work that would be wasted on one that ends with the process."""
    if not isinstance(store, ChromaStore):
        raise ConfigurationError("name a store with --store or SCOUT_GUARD_STORE")
    return store


class ChromaStore:
    """Reads come from memory. Any number of threads, processes and forks may share a location."""

    def __init__(self, location: str, bundled: BundledStore) -> None:
        self._bundled = bundled
        self._shipped = {anchor.id: anchor for anchor in bundled.anchors()}
        seed = _seed(bundled)
        self._replica = Replica(locate(location), seed)
        self._revision, self._added = 0, self._replica.tables.get(_ADDED)
        # A flat dict changes in atomic steps, so there is no lock to be caught held by a fork.
        self._local = {(table, k): row for table, rows in seed.items() for k, row in rows.items()}
        """What this process brought or derived. It serves even if it cannot be saved."""
        self._save_or_warn()

    def __reduce__(self) -> tuple[Any, ...]:
        return open_store, (self._replica.location.name, self._bundled)

    def revision(self) -> str:
        self._replica.follow()
        if (added := self._replica.tables.get(_ADDED)) is not self._added:
            self._revision += added != self._added
            self._added = added
        return str(self._revision)

    def anchors(self) -> list[Anchor]:
        rows = self._replica.tables.get(_ADDED, {})
        anchors = self._shipped | {anchor_id: Anchor(**row) for anchor_id, row in rows.items()}
        return sorted(anchors.values(), key=lambda anchor: anchor.id)

    def add_anchor(self, anchor: Anchor) -> None:
        self.add_anchors([anchor])

    def add_anchors(self, anchors: Iterable[Anchor]) -> None:
        """In one write."""
        self._replica.write(self._unsaved() | {_ADDED: _anchor_rows(anchors)})

    def remove_anchor(self, anchor_id: str) -> bool:
        """Only an added anchor can be removed. Its records and vectors go with it."""
        self._replica.refresh()
        if anchor_id not in self._replica.tables.get(_ADDED, {}):
            return False
        changes: Tables = {_ADDED: {anchor_id: None}}
        for table, rows in self._replica.tables.items():
            if keys := [key for key in rows if key.rpartition("@")[0] == anchor_id]:
                changes[table] = dict.fromkeys(keys)
        self._replica.write(changes)
        return True

    def records(self, detector: str, version: str) -> Mapping[str, Record]:
        rows = self._rows(_records_table(detector, version))
        return {anchor_id: Record(*values) for anchor_id, values in rows.items()}

    def add_records(self, detector: str, version: str, records: Mapping[str, Record]) -> None:
        self._keep(_records_table(detector, version), _record_rows(records))

    def vectors(self, embedder: str) -> Mapping[str, Vectors]:
        rows = self._rows(VECTORS + embedder)
        return {anchor_id: np.array(values, np.float32) for anchor_id, values in rows.items()}

    def add_vectors(self, embedder: str, vectors: Mapping[str, Vectors]) -> None:
        self._keep(VECTORS + embedder, _vector_rows(vectors))

    def save(self) -> None:
        """Write the records and vectors that are only in memory, or raise `StoreUnavailable`."""
        if unsaved := self._unsaved():
            self._replica.write(unsaved)

    def _rows(self, table: str) -> dict[str, Any]:
        """By anchor id, and only those derived from the anchor's present text."""
        stored = self._replica.tables.get(table, {})
        keys = {anchor.id: _key(anchor) for anchor in self.anchors()}
        return {
            anchor_id: row
            for anchor_id, key in keys.items()
            if (row := stored.get(key) or self._local.get((table, key)))
        }

    def _keep(self, table: str, rows: Mapping[str, Any]) -> None:
        keyed = _keyed(rows, self.anchors())
        self._local.update({(table, key): row for key, row in keyed.items()})
        # A learned anchor's rows are derived during a scan, which must not wait for a write.
        # They go with the next one.
        if not self._shipped.keys().isdisjoint(rows):
            self._save_or_warn()

    def _unsaved(self) -> Tables:
        current, stored = set(map(_key, self.anchors())), self._replica.tables
        unsaved: Tables = {}
        for (table, key), row in self._local.copy().items():
            if key in current and key not in stored.get(table, ()):
                unsaved.setdefault(table, {})[key] = row
        return unsaved

    def _save_or_warn(self) -> None:
        try:
            self.save()
        except StoreUnavailable as error:
            _log.warning("%s; new fingerprints are kept in memory", error)


def _seed(bundled: BundledStore) -> Tables:
    anchors = bundled.anchors()
    tables = {_SHIPPED: _anchor_rows(anchors)}
    for (detector, version), records in bundled.all_records().items():
        tables[_records_table(detector, version)] = _record_rows(records)
    for embedder, vectors in bundled.all_vectors().items():
        tables[VECTORS + embedder] = _vector_rows(vectors)
    return {table: _keyed(rows, anchors) for table, rows in tables.items() if rows}


def _records_table(detector: str, version: str) -> str:
    return f"records/{json.dumps([detector, version])}"


def _anchor_rows(anchors: Iterable[Anchor]) -> dict[str, Any]:
    return {anchor.id: asdict(anchor) for anchor in anchors}


def _record_rows(records: Mapping[str, Record]) -> dict[str, Any]:
    # A detector's probability may be a NumPy number, which JSON refuses.
    return {
        anchor_id: [None if r.probability is None else float(r.probability), r.latency_ms, r.tokens]
        for anchor_id, r in records.items()
    }


def _vector_rows(vectors: Mapping[str, Vectors]) -> dict[str, Any]:
    return {anchor_id: vector.tolist() for anchor_id, vector in vectors.items()}


def _keyed(rows: Mapping[str, Any], anchors: Iterable[Anchor]) -> dict[str, Any]:
    return {_key(anchor): rows[anchor.id] for anchor in anchors if anchor.id in rows}


def _key(anchor: Anchor) -> str:
    digest = hashlib.sha256((anchor.channel + anchor.text).encode(errors="surrogatepass"))
    return f"{anchor.id}@{digest.hexdigest()[:16]}"
