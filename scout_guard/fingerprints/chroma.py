"""The fingerprint store on Chroma. Needs the `chroma` extra.

Whatever is derived from an anchor lies on a shelf named for the version that derived it, under a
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
from scout_guard.fingerprints.bundled import BundledStore
from scout_guard.fingerprints.chroma_worker import VECTORS, Shelves
from scout_guard.fingerprints.locations import locate
from scout_guard.fingerprints.mirror import Mirror
from scout_guard.fingerprints.records import Anchor, Record, Store, Vectors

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
        self._mirror = Mirror(locate(location), seed)
        self._revision, self._added = 0, self._mirror.shelves.get(_ADDED)
        # A flat dict changes in atomic steps, so there is no lock to be caught held by a fork.
        self._local = {(shelf, k): row for shelf, rows in seed.items() for k, row in rows.items()}
        """What this process brought or derived. It serves even if it cannot be saved."""
        self._save_or_warn()

    def __reduce__(self) -> tuple[Any, ...]:
        return open_store, (self._mirror.location.name, self._bundled)

    def revision(self) -> str:
        self._mirror.follow()
        if (added := self._mirror.shelves.get(_ADDED)) is not self._added:
            self._revision += added != self._added
            self._added = added
        return str(self._revision)

    def anchors(self) -> list[Anchor]:
        rows = self._mirror.shelves.get(_ADDED, {})
        anchors = self._shipped | {anchor_id: Anchor(**row) for anchor_id, row in rows.items()}
        return sorted(anchors.values(), key=lambda anchor: anchor.id)

    def add_anchor(self, anchor: Anchor) -> None:
        self.add_anchors([anchor])

    def add_anchors(self, anchors: Iterable[Anchor]) -> None:
        """In one write."""
        self._mirror.write(self._unsaved() | {_ADDED: _anchor_rows(anchors)})

    def remove_anchor(self, anchor_id: str) -> bool:
        """Only an added anchor can be removed. Its records and vectors go with it."""
        self._mirror.refresh()
        if anchor_id not in self._mirror.shelves.get(_ADDED, {}):
            return False
        changes: Shelves = {_ADDED: {anchor_id: None}}
        for shelf, rows in self._mirror.shelves.items():
            if keys := [key for key in rows if key.rpartition("@")[0] == anchor_id]:
                changes[shelf] = dict.fromkeys(keys)
        self._mirror.write(changes)
        return True

    def records(self, detector: str, version: str) -> Mapping[str, Record]:
        rows = self._rows(_records_shelf(detector, version))
        return {anchor_id: Record(*values) for anchor_id, values in rows.items()}

    def add_records(self, detector: str, version: str, records: Mapping[str, Record]) -> None:
        self._keep(_records_shelf(detector, version), _record_rows(records))

    def vectors(self, embedder: str) -> Mapping[str, Vectors]:
        rows = self._rows(VECTORS + embedder)
        return {anchor_id: np.array(values, np.float32) for anchor_id, values in rows.items()}

    def add_vectors(self, embedder: str, vectors: Mapping[str, Vectors]) -> None:
        self._keep(VECTORS + embedder, _vector_rows(vectors))

    def save(self) -> None:
        """Write the records and vectors that are only in memory, or raise `StoreUnavailable`."""
        if unsaved := self._unsaved():
            self._mirror.write(unsaved)

    def _rows(self, shelf: str) -> dict[str, Any]:
        """By anchor id, and only those derived from the anchor's present text."""
        stored = self._mirror.shelves.get(shelf, {})
        keys = {anchor.id: _key(anchor) for anchor in self.anchors()}
        return {
            anchor_id: row
            for anchor_id, key in keys.items()
            if (row := stored.get(key) or self._local.get((shelf, key)))
        }

    def _keep(self, shelf: str, rows: Mapping[str, Any]) -> None:
        keyed = _keyed(rows, self.anchors())
        self._local.update({(shelf, key): row for key, row in keyed.items()})
        # A learned anchor's rows are derived during a scan, which must not wait for a write.
        # They go with the next one.
        if not self._shipped.keys().isdisjoint(rows):
            self._save_or_warn()

    def _unsaved(self) -> Shelves:
        current, stored = set(map(_key, self.anchors())), self._mirror.shelves
        unsaved: Shelves = {}
        for (shelf, key), row in self._local.copy().items():
            if key in current and key not in stored.get(shelf, ()):
                unsaved.setdefault(shelf, {})[key] = row
        return unsaved

    def _save_or_warn(self) -> None:
        try:
            self.save()
        except StoreUnavailable as error:
            _log.warning("%s; new fingerprints are kept in memory", error)


def _seed(bundled: BundledStore) -> Shelves:
    anchors = bundled.anchors()
    shelves = {_SHIPPED: _anchor_rows(anchors)}
    for (detector, version), records in bundled.all_records().items():
        shelves[_records_shelf(detector, version)] = _record_rows(records)
    for embedder, vectors in bundled.all_vectors().items():
        shelves[VECTORS + embedder] = _vector_rows(vectors)
    return {shelf: _keyed(rows, anchors) for shelf, rows in shelves.items() if rows}


def _records_shelf(detector: str, version: str) -> str:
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
