"""A snapshot of a store in memory, with whatever it lacked filled in."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.base import Detector, Verdict
from scout_guard.detectors.running import detect
from scout_guard.inputs import Passage
from scout_guard.reading import cut_windows, readable_text
from scout_guard.reading.tokens import Vocabulary
from scout_guard.routing.anchors import Anchor, Record, Store, Vectors, missing
from scout_guard.routing.embedders import Embedder

NEIGHBOURS = 10

Indices = NDArray[np.intp]

_SAVE_EVERY = 50


@dataclass(frozen=True)
class AnchorIndex:
    anchors: Sequence[Anchor]
    vectors: Vectors
    fingerprints: Mapping[str, Sequence[Record | None]]
    """By detector, in the order of the anchors. Only the judge's can have gaps."""

    def nearest(self, queries: Vectors) -> Indices:
        """For each query, the indices of its nearest anchors, the nearest first."""
        nearest = np.empty((len(queries), min(NEIGHBOURS, len(self.anchors))), np.intp)
        count = nearest.shape[1]
        # One at a time, so that rounding does not depend on the batch.
        for row, query in zip(nearest, queries, strict=True):
            distance = -(self.vectors @ query)
            candidates = distance.argpartition(count - 1)[:count]
            row[:] = candidates[distance[candidates].argsort()]
        return nearest


def passages_of(anchor: Anchor) -> list[Passage]:
    text = readable_text(anchor.text)
    return [Passage(text[start:end], anchor.channel) for start, end in cut_windows(text)]


def take_fingerprint(
    store: Store,
    detector: Detector,
    vocabulary: Vocabulary,
    progress: Callable[[Sequence[Anchor]], Iterable[Anchor]] = iter,
    timeout: float = 60,
) -> int:
    """Try a detector on the anchors that it has no record for. Returns how many there were."""
    todo = missing(store.anchors(), store.records(detector.name, detector.version))
    unsaved: dict[str, Record] = {}
    try:
        for anchor in progress(todo):
            passages = passages_of(anchor)
            tokens = sum(len(vocabulary.encode(passage)) for passage in passages)
            started = time.perf_counter()
            verdicts = detect([(detector, passages)], threads=1, timeout=timeout)[0]
            elapsed_ms = (time.perf_counter() - started) * 1000
            unsaved[anchor.id] = Record(_riskiest(verdicts), round(elapsed_ms, 3), tokens)
            if len(unsaved) == _SAVE_EVERY:
                store.add_records(detector.name, detector.version, unsaved)
                unsaved = {}
    finally:
        if unsaved:
            store.add_records(detector.name, detector.version, unsaved)
    return len(todo)


def load_index(store: Store, embedder: Embedder, detectors: Iterable[Detector]) -> AnchorIndex:
    anchors = store.anchors()
    vectors = dict(store.vectors(embedder.version))
    if new := missing(anchors, vectors):
        added = {anchor.id: embedder.embed(passages_of(anchor)[:1])[0] for anchor in new}
        store.add_vectors(embedder.version, added)
        vectors |= added
    fingerprints = {}
    for detector in detectors:
        records = store.records(detector.name, detector.version)
        fingerprints[detector.name] = [records.get(anchor.id) for anchor in anchors]
    return AnchorIndex(anchors, np.stack([vectors[anchor.id] for anchor in anchors]), fingerprints)


def _riskiest(verdicts: Iterable[Verdict | None]) -> float | None:
    return max((round(verdict.probability, 4) for verdict in verdicts if verdict), default=None)
