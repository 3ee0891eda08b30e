"""How each detector did on each anchor."""

import math
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from scout_guard.detectors.base import Detector
from scout_guard.detectors.judge import Judge
from scout_guard.detectors.running import Job, run_jobs
from scout_guard.inputs import CHANNELS, Channel, Passage
from scout_guard.reading.tokens import Vocabulary
from scout_guard.routing.anchors import Anchor, Record, missing, without_learned
from scout_guard.routing.arrays import Floats, Mask
from scout_guard.routing.pool import Member
from scout_guard.routing.stores.base import Store

SAMPLE_SIZE = 400
"""How many anchors a detector is tried on, unless it is a shipped one. Each try may be paid for."""

_SAVE_EVERY_SECONDS = 30
_NO_RECORD = (math.nan,) * len(Record._fields)


@dataclass(frozen=True)
class Fingerprint:
    """One detector's records, in the order of the anchors. A missing one is NaN throughout."""

    probabilities: Floats
    """NaN also where it abstained."""
    latency_ms: Floats
    tokens: Floats
    is_scored: Mask
    """The records that count. A specialist is not blamed for passing other classes of attack."""
    is_untried: Mask
    """The anchors on its channels that have no record, as when it was tried on a sample."""
    channels: frozenset[Channel]

    @classmethod
    def of(cls, member: Member | None, store: Store, anchors: Sequence[Anchor]) -> Self:
        """Without a member, a fingerprint with no records."""
        records = _records_of(member.detector, store) if member else {}
        probabilities, latency_ms, tokens = (
            np.array(column, np.float64)
            for column in zip(*(records.get(each.id, _NO_RECORD) for each in anchors), strict=True)
        )
        is_scored = ~np.isnan(latency_ms)
        channels = member.channels if member else frozenset()
        is_untried = ~is_scored & [each.channel in channels for each in anchors]
        if member and member.speciality:
            is_scored &= [not each.label or each.reason == member.speciality for each in anchors]
        return cls(probabilities, latency_ms, tokens, is_scored, is_untried, channels)

    def record(self, position: int) -> Record:
        probability = float(self.probabilities[position])
        return Record(
            None if math.isnan(probability) else probability,
            float(self.latency_ms[position]),
            int(self.tokens[position]),
        )

    def mostly_abstains(self) -> bool:
        scored = self.probabilities[self.is_scored]
        return bool(np.isnan(scored).sum() > len(scored) / 2)

    def latency_line(self) -> tuple[float, float] | None:
        """Milliseconds for a call and for a token, if there are records enough.

        The line goes through the medians of the shorter and of the longer anchors, which a few
        slow runs cannot move.
        """
        points = np.stack([self.tokens, self.latency_ms], axis=1)[~np.isnan(self.latency_ms)]
        if len(points) < 2:
            return None
        halves = np.array_split(points[points[:, 0].argsort(kind="stable")], 2)
        short, long = (np.sort(half, axis=0)[(len(half) - 1) // 2].tolist() for half in halves)
        slope = max(0.0, (long[1] - short[1]) / max(1.0, long[0] - short[0]))
        per_token = min(slope, short[1] / short[0])
        return short[1] - per_token * short[0], per_token


def take_fingerprint(
    store: Store,
    member: Member,
    vocabulary: Vocabulary,
    progress: Callable[[Sequence[Anchor]], Iterable[Anchor]] = iter,
    timeout: float = 60,
    sample_size: int = SAMPLE_SIZE,
) -> int:
    """Try a detector on the anchors that its fingerprint lacks. Returns how many there were."""
    name, version = member.detector.name, member.detector.version
    anchors = [each for each in without_learned(store.anchors()) if each.channel in member.channels]
    records = store.records(name, version)
    is_shipped = not member.may_hang
    todo = missing(anchors, records) if is_shipped else sample_to_try(anchors, records, sample_size)
    unsaved: dict[str, Record] = {}
    saved_at = time.monotonic()
    try:
        for anchor in progress(todo):
            unsaved[anchor.id] = _try_on(anchor, member, vocabulary, timeout)
            if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                store.add_records(name, version, unsaved)
                unsaved, saved_at = {}, time.monotonic()
    finally:
        if unsaved:
            store.add_records(name, version, unsaved)
    return len(todo)


def sample_to_try(
    anchors: Sequence[Anchor], records: Mapping[str, Record], size: int
) -> list[Anchor]:
    """The anchors that give each channel its share of a sample, counting the records that exist."""
    chosen = []
    for channel in CHANNELS:
        if own := [anchor for anchor in anchors if anchor.channel == channel]:
            untried = sorted(missing(own, records), key=lambda each: zlib.crc32(each.id.encode()))
            wanted = math.ceil(size * len(own) / len(anchors)) - (len(own) - len(untried))
            chosen += untried[: max(wanted, 0)]
    return chosen


def _records_of(detector: Detector, store: Store) -> dict[str, Record]:
    earlier = detector.earlier_versions if isinstance(detector, Judge) else []
    records: dict[str, Record] = {}
    for version in (*earlier, detector.version):
        records |= store.records(detector.name, version)
    return records


def _try_on(anchor: Anchor, member: Member, vocabulary: Vocabulary, timeout: float) -> Record:
    windows, tokens = _prepared(anchor, vocabulary)
    passages = [Passage(text, anchor.channel, anchor.goal) for text in windows]
    job = Job(member.detector, range(len(passages)), member.may_hang)
    started = time.perf_counter()
    (verdicts,) = run_jobs([job], passages, 1, timeout)
    elapsed_ms = (time.perf_counter() - started) * 1000
    probabilities = (round(verdict.probability, 4) for verdict in verdicts.values() if verdict)
    return Record(max(probabilities, default=None), round(elapsed_ms, 3), tokens)


@lru_cache(maxsize=8192)
def _prepared(anchor: Anchor, vocabulary: Vocabulary) -> tuple[list[str], int]:
    """An anchor's windows and their tokens, which take longer to get than many detectors run."""
    passages = anchor.passages()
    return [each.text for each in passages], sum(len(vocabulary.encode(each)) for each in passages)
