"""What a store holds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from scout_guard.inputs import Channel

Vectors = NDArray[np.float32]

LEARNED = "learned"
"""The category of an anchor that the user added."""


@dataclass(frozen=True, slots=True)
class Anchor:
    """A labelled input on which every detector is tried."""

    id: str
    text: str = field(repr=False)
    label: bool
    channel: Channel = "data"
    category: str = LEARNED
    carrier: str = ""
    hiding: str = ""
    mechanism: str = ""
    description: str = ""


@dataclass(frozen=True, slots=True)
class Record:
    """One detector's outcome on one anchor. Its records together are its fingerprint."""

    probability: float | None
    """None where it abstained."""
    latency_ms: float
    tokens: int


class Store(Protocol):
    """Keeps anchors, and what was derived from them under the version that derived it."""

    def revision(self) -> str:
        """Changes whenever the anchors do, in any process. Called often, so it must be cheap."""
        ...

    def anchors(self) -> list[Anchor]:
        """In order of id."""
        ...

    def add_anchor(self, anchor: Anchor) -> None:
        """Replaces an anchor with the same id."""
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


def missing(anchors: Iterable[Anchor], known: Mapping[str, object]) -> list[Anchor]:
    return [anchor for anchor in anchors if anchor.id not in known]
