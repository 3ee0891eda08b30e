"""Remembers results, so that a conversation's history is not scanned again every turn."""

import hashlib
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace

from scout_guard.inputs import Passage
from scout_guard.pipeline.cuts import cut
from scout_guard.results import ScanResult


class ResultCache:
    """Holds digests and offsets, never text. Each step is atomic, so it needs no lock, which a
    forked child could inherit locked."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: OrderedDict[bytes, ScanResult] = OrderedDict()

    def get(self, subject: Passage, revision: str) -> ScanResult | None:
        for with_goal in (False, True) if self._size else ():
            key = _key(subject, revision, with_goal)
            if result := self._results.get(key):
                with suppress(KeyError):
                    self._results.move_to_end(key)
                route = replace(
                    result.route, cached=True, judge_calls=0, latency_ms=0.0, predicted_ms=0.0
                )
                return replace(
                    result, redacted=cut(subject.text, result.findings).text, route=route
                )
        return None

    def put(self, subject: Passage, revision: str, result: ScanResult) -> None:
        route = result.route
        if self._size and not route.judge_error and not route.predictor_error:
            # The goal changes every turn, so it is in the key only where it could have mattered.
            key = _key(subject, revision, route.used_goal)
            self._results[key] = replace(result, redacted="")
            with suppress(KeyError):
                while len(self._results) > self._size:
                    self._results.popitem(last=False)


def _key(subject: Passage, revision: str, with_goal: bool) -> bytes:
    context = (subject.goal, subject.policy) if with_goal else None
    digest = hashlib.sha256(repr((revision, subject.channel, context)).encode())
    digest.update(subject.text.encode(errors="surrogatepass"))
    return digest.digest()
