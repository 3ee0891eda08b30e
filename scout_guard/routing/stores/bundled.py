"""The store that ships with the models. What is added to it lasts as long as the process."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from scout_guard.detectors.shipped import DATA
from scout_guard.errors import ScanFailed
from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.arrays import Vectors

ANCHORS = "anchors.jsonl"
FINGERPRINTS = "fingerprints.npz"

_FINGERPRINTS_AS_JSON = "fingerprints.json"
"""As release 0.1.0 wrote them. That is too slow to read for thousands of anchors."""


class BundledStore:
    def __init__(self, anchors: Iterable[Anchor]) -> None:
        self._revision = 0
        self._anchors = {anchor.id: anchor for anchor in anchors}
        self._records: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
        self._vectors: dict[str, dict[str, Vectors]] = defaultdict(dict)

    @classmethod
    def load(cls, folder: Path = DATA) -> Self:
        """The anchors and fingerprints in a folder of models."""
        try:
            lines = (folder / ANCHORS).read_bytes().splitlines()
            rows = json.loads(b"[" + b",".join(lines) + b"]")
            store = cls(Anchor(**row | {"label": bool(row["label"])}) for row in rows)
            if (folder / FINGERPRINTS).exists():
                store._read_arrays(folder / FINGERPRINTS)
            else:
                store._read_json(folder / _FINGERPRINTS_AS_JSON)
        except (OSError, EOFError, BadZipFile, ValueError, LookupError, TypeError) as error:
            raise ScanFailed(f"the fingerprints in {folder} are missing or damaged") from error
        return store

    def save(self, folder: Path) -> None:
        rows = (json.dumps(anchor.to_row(), ensure_ascii=False) for anchor in self.anchors())
        (folder / ANCHORS).write_bytes("".join(f"{row}\n" for row in rows).encode())
        tables: list[tuple[Sequence[str], Mapping[str, Any]]] = [
            *self._records.items(),
            *(([embedder], vectors) for embedder, vectors in self._vectors.items()),
        ]
        contents = [(key, list(table)) for key, table in tables]
        arrays = [np.array([*table.values()], np.float32) for _, table in tables]
        listing = np.frombuffer(json.dumps(contents).encode(), np.uint8)
        np.savez_compressed(folder / FINGERPRINTS, *arrays, contents=listing)
        (folder / _FINGERPRINTS_AS_JSON).unlink(missing_ok=True)

    def revision(self) -> str:
        return str(self._revision)

    def anchors(self) -> list[Anchor]:
        return sorted(self._anchors.values(), key=attrgetter("id"))

    def add_anchors(self, anchors: Iterable[Anchor]) -> None:
        for anchor in anchors:
            old = self._anchors.get(anchor.id, anchor)
            if (old.text, old.channel, old.goal) != (anchor.text, anchor.channel, anchor.goal):
                self._drop_derived(anchor.id)
            self._anchors[anchor.id] = anchor
        self._revision += 1

    def remove_anchor(self, anchor_id: str) -> bool:
        removed = self._anchors.pop(anchor_id, None)
        self._drop_derived(anchor_id)
        self._revision += 1
        return removed is not None

    def records(self, detector: str, version: str) -> Mapping[str, Record]:
        return dict(self._records.get((detector, version), {}))

    def add_records(self, detector: str, version: str, records: Mapping[str, Record]) -> None:
        self._records[detector, version].update(records)

    def vectors(self, embedder: str) -> Mapping[str, Vectors]:
        return dict(self._vectors.get(embedder, {}))

    def add_vectors(self, embedder: str, vectors: Mapping[str, Vectors]) -> None:
        self._vectors[embedder].update(vectors)

    def _drop_derived(self, anchor_id: str) -> None:
        for records in [*self._records.values()]:
            records.pop(anchor_id, None)
        for vectors in [*self._vectors.values()]:
            vectors.pop(anchor_id, None)

    def _read_arrays(self, file: Path) -> None:
        """`contents` names each array's detector and version, or its embedder, and its anchors."""
        with np.load(file) as arrays:
            for number, (key, ids) in enumerate(json.loads(arrays["contents"].tobytes())):
                rows = arrays[f"arr_{number}"]
                if len(key) == 1:
                    self._vectors[key[0]] = dict(zip(ids, rows, strict=True))
                    continue
                probabilities, latencies, tokens = rows.reshape(-1, 3).T
                columns = (
                    [None if math.isnan(each) else each for each in probabilities.tolist()],
                    latencies.tolist(),
                    tokens.astype(int).tolist(),
                )
                self._records[key[0], key[1]] = dict(zip(ids, map(Record, *columns), strict=True))

    def _read_json(self, file: Path) -> None:
        content = json.loads(file.read_bytes())
        for entry in content["records"]:
            records = {key: Record(*values) for key, values in entry["anchors"].items()}
            self.add_records(entry["detector"], entry["version"], records)
        for embedder, vectors in content["vectors"].items():
            self.add_vectors(embedder, {key: np.array(v, np.float32) for key, v in vectors.items()})
