"""What a store promises."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from scout_guard.routing.anchors import Anchor, Record
from scout_guard.routing.arrays import Vectors


class Store(Protocol):
    """Keeps anchors, and what was derived from them under the version that derived it."""

    def revision(self) -> str:
        """Changes whenever the anchors do, in any process. Called often, so it must be cheap."""
        ...

    def anchors(self) -> list[Anchor]:
        """In order of id."""
        ...

    def add_anchors(self, anchors: Iterable[Anchor]) -> None:
        """In one write. Each replaces any anchor with the same id."""
        ...

    def remove_anchor(self, anchor_id: str) -> bool:
        """Returns whether it was there."""
        ...

    def records(self, detector: str, version: str) -> Mapping[str, Record]:
        """By anchor id. Those of other versions are never returned."""
        ...

    def add_records(self, detector: str, version: str, records: Mapping[str, Record]) -> None: ...

    def vectors(self, embedder: str) -> Mapping[str, Vectors]:
        """By anchor id, for one version of one embedder."""
        ...

    def add_vectors(self, embedder: str, vectors: Mapping[str, Vectors]) -> None: ...
