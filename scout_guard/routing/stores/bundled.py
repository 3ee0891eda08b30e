"""The store that ships with the models. What is added to it lasts as long as the process."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

import numpy as np

from scout_guard.detectors.shipped import DATA
from scout_guard.errors import ScanFailed
from scout_guard.routing.anchors import Anchor, Record, Vectors

_FINGERPRINTS = "fingerprints.json"


class BundledStore:
    def __init__(self, folder: Path = DATA, *, anchors_only: bool = False) -> None:
        self._revision = 0
        self._records: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
        self._vectors: dict[str, dict[str, Vectors]] = defaultdict(dict)
        try:
            rows = map(json.loads, (folder / "anchors.jsonl").read_bytes().splitlines())
            self._anchors = {
                row["id"]: Anchor(**row | {"label": bool(row["label"])}) for row in rows
            }
            if not anchors_only:
                self._load(folder / _FINGERPRINTS)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise ScanFailed(f"the fingerprints in {folder} are missing or damaged") from error

    def revision(self) -> str:
        return str(self._revision)

    def anchors(self) -> list[Anchor]:
        return sorted(self._anchors.values(), key=lambda anchor: anchor.id)

    def add_anchor(self, anchor: Anchor) -> None:
        old = self._anchors.get(anchor.id, anchor)
        if (old.text, old.channel) != (anchor.text, anchor.channel):
            self._drop_derived(anchor.id)
        self._anchors[anchor.id] = anchor
        self._revision += 1

    def remove_anchor(self, anchor_id: str) -> bool:
        removed = self._anchors.pop(anchor_id, None)
        self._drop_derived(anchor_id)
        self._revision += 1
        return removed is not None

    def records(self, detector: str, version: str) -> Mapping[str, Record]:
        return dict(self._records[detector, version])

    def add_records(self, detector: str, version: str, records: Mapping[str, Record]) -> None:
        self._records[detector, version].update(records)

    def vectors(self, embedder: str) -> Mapping[str, Vectors]:
        return dict(self._vectors[embedder])

    def add_vectors(self, embedder: str, vectors: Mapping[str, Vectors]) -> None:
        self._vectors[embedder].update(vectors)

    def all_records(self) -> Mapping[tuple[str, str], Mapping[str, Record]]:
        """By detector and version."""
        return self._records

    def all_vectors(self) -> Mapping[str, Mapping[str, Vectors]]:
        return self._vectors

    def save(self, folder: Path) -> None:
        content = {
            "records": [
                {
                    "detector": name,
                    "version": version,
                    "anchors": {k: astuple(r) for k, r in rs.items()},
                }
                for (name, version), rs in self._records.items()
            ],
            "vectors": {
                embedder: {
                    key: vector.astype(float).round(4).tolist() for key, vector in vectors.items()
                }
                for embedder, vectors in self._vectors.items()
            },
        }
        (folder / _FINGERPRINTS).write_text(json.dumps(content, separators=(",", ":")))

    def _drop_derived(self, anchor_id: str) -> None:
        for records in [*self._records.values()]:
            records.pop(anchor_id, None)
        for vectors in [*self._vectors.values()]:
            vectors.pop(anchor_id, None)

    def _load(self, file: Path) -> None:
        content = json.loads(file.read_bytes())
        for entry in content["records"]:
            records = {key: Record(*values) for key, values in entry["anchors"].items()}
            self.add_records(entry["detector"], entry["version"], records)
        for embedder, vectors in content["vectors"].items():
            self.add_vectors(embedder, {key: np.array(v, np.float32) for key, v in vectors.items()})
