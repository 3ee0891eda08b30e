"""One forward pass over a passage, which the detectors that are its heads then share."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.manifest import Calibration
from scout_guard.detectors.network import (
    ANY,
    MAX_TOKENS,
    Logits,
    Network,
    is_foreign,
    peaks,
    suspect_stretch,
)
from scout_guard.inputs import Channel, Passage, Span
from scout_guard.reading.tokens import TokenIds
from scout_guard.reading.windows import sentences


class CalibratedNetwork(NamedTuple):
    network: Network
    calibration: Mapping[Channel, Calibration]


@dataclass
class Tagging:
    """A network's logits on a stretch of a passage."""

    network: Network
    calibration: Calibration
    text: str
    start: int
    """Where the stretch starts in the passage."""
    ids: TokenIds
    logits: Logits
    # Not cached properties: in Python 3.11, all threads would share one lock for them.
    _offsets: NDArray[np.intp] | None = None
    _sentences: dict[Span, tuple[int, int]] | None = None

    @property
    def offsets(self) -> NDArray[np.intp]:
        if self._offsets is None:
            self._offsets = self.network.vocabulary.offsets(self.text, self.ids)
        return self._offsets

    def sentence_scores(self, head: int) -> dict[Span, float]:
        """By each sentence's span in the passage."""
        if self._sentences is None:
            self._sentences = dict(self._tokens_by_sentence())
        scores = peaks(self.logits[head], self._sentences.values())
        return dict(zip(self._sentences, scores, strict=True))

    def given(self, goal: str, channel: Channel) -> "Tagging":
        """The same stretch, read together with the user's goal."""
        logits = self.network.run(self.network.with_goal(self.ids, goal), channel)
        return replace(self, logits=logits[:, : len(self.ids)])

    def _tokens_by_sentence(self) -> Iterator[tuple[Span, tuple[int, int]]]:
        starts, first = self.offsets[:-1].tolist(), 1
        for start, end in sentences(self.text):
            last = bisect_left(starts, end, first)
            if first < last and self.text[start:end].strip():
                yield (self.start + start, self.start + end), (first, last)
            first = last


class Trunk(Protocol):
    def tag(self, passage: Passage) -> Tagging: ...


class SketchTrunk:
    def __init__(self, sketch: CalibratedNetwork) -> None:
        self._sketch = sketch
        self._known: WeakKeyDictionary[Passage, Tagging] = WeakKeyDictionary()

    def tag(self, passage: Passage) -> Tagging:
        if (tagging := self._known.get(passage)) is None:
            tagging = self._known[passage] = _tag(self._sketch, passage, 0)
        return tagging


class EncoderTrunk:
    """The English encoder, or the multilingual one for text that holds another language."""

    def __init__(
        self,
        sketch: SketchTrunk,
        english: CalibratedNetwork,
        multilingual: tuple[CalibratedNetwork, Logits] | None,
        *,
        is_guided: bool,
    ) -> None:
        """`multilingual` comes with each token's foreignness. A guided trunk reads only the
        stretch that the sketch suspects."""
        self._sketch, self._english, self._multilingual = sketch, english, multilingual
        self._is_guided = is_guided
        self._known: WeakKeyDictionary[Passage, Tagging] = WeakKeyDictionary()

    def tag(self, passage: Passage) -> Tagging:
        if (tagging := self._known.get(passage)) is None:
            tagging = self._known[passage] = self._read(passage)
        return tagging

    def _read(self, passage: Passage) -> Tagging:
        rough = self._sketch.tag(passage)
        start, end = 0, len(passage.text)
        if self._is_guided:
            start, end = suspect_stretch(passage.text, rough.logits[ANY], rough.offsets)
        encoder = self._english
        if self._multilingual:
            first, last = rough.offsets[1:-1].searchsorted((start, end)).tolist()
            if is_foreign(rough.ids[first : last + 2], self._multilingual[1]):
                encoder = self._multilingual[0]
        return _tag(encoder, passage.with_text(passage.text[start:end]), start)


def _tag(model: CalibratedNetwork, passage: Passage, start: int) -> Tagging:
    network, channel = model.network, passage.channel
    ids = network.vocabulary.encode(passage)
    # A window of lone signs can take two tokens a byte, which is more than an encoder holds.
    parts = [
        network.run(ids[at : at + MAX_TOKENS], channel) for at in range(0, len(ids), MAX_TOKENS)
    ]
    logits = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return Tagging(network, model.calibration[channel], passage.text, start, ids, logits)
