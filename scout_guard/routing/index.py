"""The anchors in memory, ready for retrieval."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from scout_guard.inputs import Passage
from scout_guard.reading.tokens import Vocabulary
from scout_guard.routing.anchors import Anchor, missing, without_learned
from scout_guard.routing.arrays import Indices, Mask, Vectors
from scout_guard.routing.embedders import Embedder
from scout_guard.routing.stores.base import Store

NEIGHBOURS = 10


class Neighbours(NamedTuple):
    """What retrieval found, with a row for each passage."""

    positions: Indices
    """Of the nearest anchors, the nearest first."""
    similarities: Vectors
    queries: Vectors
    tokens: Indices


class AnchorIndex:
    def __init__(
        self,
        anchors: Sequence[Anchor],
        vectors: Vectors,
        embedder: Embedder,
        vocabulary: Vocabulary,
    ) -> None:
        self.anchors, self.vectors = anchors, vectors
        self.labels: Mask = np.array([anchor.label for anchor in anchors])
        self._embedder, self._vocabulary = embedder, vocabulary
        self._columns = np.ascontiguousarray(vectors.T)

    @classmethod
    def load(cls, store: Store, embedder: Embedder, vocabulary: Vocabulary) -> Self:
        """Embeds, and stores, any anchor that has no vector yet."""
        anchors = without_learned(store.anchors())
        vectors = dict(store.vectors(embedder.version))
        if new := missing(anchors, vectors):
            embedded = embedder.embed([anchor.passages()[0] for anchor in new])
            added = {anchor.id: vector for anchor, vector in zip(new, embedded, strict=True)}
            store.add_vectors(embedder.version, added)
            vectors |= added
        return cls(anchors, np.array([vectors[each.id] for each in anchors]), embedder, vocabulary)

    def retrieve(self, passages: Sequence[Passage]) -> Neighbours:
        tokens = np.array([len(self._vocabulary.encode(passage)) for passage in passages])
        queries = self._embedder.embed(passages)
        return Neighbours(*self.nearest(queries), queries, tokens)

    def nearest(self, queries: Vectors, count: int = NEIGHBOURS) -> tuple[Indices, Vectors]:
        """The positions of each query's nearest anchors, and their similarities to it."""
        # A product for each query, so that its rounding does not depend on the batch.
        similarities = np.matmul(queries[:, None], self._columns)[:, 0]
        count, rows = min(count, len(self.anchors)), np.arange(len(queries))[:, None]
        candidates = similarities.argpartition(-count)[:, -count:]
        positions = candidates[rows, (-similarities[rows, candidates]).argsort()]
        return positions, similarities[rows, positions]

    def neighbours_of_anchors(self) -> Indices:
        """The positions of each anchor's nearest others."""
        positions, _ = self.nearest(self.vectors, NEIGHBOURS + 1)
        is_itself = positions == np.arange(len(positions))[:, None]
        return np.take_along_axis(positions, is_itself.argsort(kind="stable"), 1)[:, :-1]
