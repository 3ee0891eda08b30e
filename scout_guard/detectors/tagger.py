"""Token taggers in ONNX: the cheap `sketch` and the MiniLM `encoder`."""

import copy
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.base import Verdict
from scout_guard.inputs import Passage, Span
from scout_guard.reading.tokens import END, START, TokenIds, Vocabulary
from scout_guard.reading.windows import sentences

# ONNX Runtime reports usage by default, and reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

SMOOTHING = 8
"""A passage's score is its highest mean logit over this many tokens."""

_SPANS_FROM = 0.05
_CUT_FROM = -0.5
"""In a flagged passage, a sentence that scores this much is cut too."""
_LONG_FINDING, _FRINGE_FROM = 160, -4.5
"""A finding of this many characters takes along its greeting and sign-off, which score lower."""
_MAX_TOKENS = 512
_SUSPECT_FROM = -3.5
_CONTEXT_TOKENS = 18
_UNREAD = -10.0


@dataclass(frozen=True)
class Calibration:
    """Maps a score to the probability of an attack."""

    slope: float = 1.0
    intercept: float = 0.0
    non_latin: float = 0.0
    """Taken off the logits of tokens in other scripts, where harmless text scores higher."""

    def probability(self, score: float) -> float:
        return 0.5 + 0.5 * math.tanh((self.slope * score + self.intercept) / 2)


class Tagger:
    reads_goal = False

    def __init__(
        self,
        file: Path,
        vocabulary: Vocabulary,
        calibration: Calibration = Calibration(),
        *,
        version: str = "",
        profile: str = "",
    ) -> None:
        self.name, self.version, self.profile = file.stem, version, profile
        self._vocabulary, self._calibration = vocabulary, calibration
        self._guide: Tagger | None = None
        self._known: WeakKeyDictionary[Passage, NDArray[np.float32]] = WeakKeyDictionary()
        options = onnxruntime.SessionOptions()
        # Passages run side by side instead. That scales better, and survives a fork.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Never the full list: it holds a provider that calls a remote service.
        wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(str(file), options, providers=providers)

    def guided_by(self, guide: "Tagger") -> Self:
        """The same model, reading only the stretch of each passage that a cheaper one suspects."""
        guided = copy.copy(self)
        guided._guide = guide
        return guided

    def detect(self, passages: Sequence[Passage]) -> list[Verdict]:
        return [self._verdict(passage) for passage in passages]

    def score(self, passage: Passage) -> float:
        """The uncalibrated score."""
        return _peak(self._logits(passage))

    def suspect_stretch(self, passage: Passage) -> slice:
        """The tokens from the first suspect one to the last, with some context."""
        logits = self._known.get(passage)
        means = _means(self._logits(passage) if logits is None else logits)
        suspects = np.flatnonzero(means >= min(_SUSPECT_FROM, means.max())).tolist()
        last = len(self._vocabulary.encode(passage)) - 1
        return slice(
            max(1, suspects[0] - _CONTEXT_TOKENS),
            min(last, suspects[-1] + SMOOTHING + _CONTEXT_TOKENS),
        )

    def _verdict(self, passage: Passage) -> Verdict:
        logits = self._known[passage] = self._logits(passage)
        peak = _peak(logits)
        probability = self._calibration.probability(peak)
        if probability < _SPANS_FROM:
            return Verdict(probability)
        return Verdict(probability, self._spans(passage.text, logits, peak))

    def _logits(self, passage: Passage) -> NDArray[np.float32]:
        # No batches: int8 scales are set by the whole batch, so its neighbours would move a score.
        ids = self._vocabulary.encode(passage)
        if len(ids) > _MAX_TOKENS:
            raise ValueError("the passage is longer than a window")
        if self._guide:
            stretch = self._guide.suspect_stretch(passage)
            logits = np.full(len(ids), _UNREAD, np.float32)
            logits[stretch.start - 1 : stretch.stop + 1] = self._run(
                np.concatenate(([START], ids[stretch], [END])), passage
            )
        else:
            logits = self._run(ids, passage)
        if not passage.text.isascii():
            logits[self._vocabulary.is_non_latin[ids]] -= self._calibration.non_latin
        return logits

    def _run(self, ids: TokenIds, passage: Passage) -> NDArray[np.float32]:
        inputs = {"ids": ids[None], "is_user": np.array([passage.channel == "user"], np.float32)}
        logits: NDArray[np.float32] = self._session.run(None, inputs)[0][0]
        return logits

    def _spans(self, text: str, logits: NDArray[np.float32], peak: float) -> tuple[Span, ...]:
        """The sentences that score near the peak, or that may well be injected."""
        spans, scores, token = [], [], 1
        for start, end in sentences(text):
            count = len(self._vocabulary.split(text[start:end]))
            if text[start:end].strip() and len(own := logits[token : token + count]):
                spans.append((start, end))
                scores.append(_peak(own))
            token += count
        bar = min(_CUT_FROM, peak - 1, max(scores, default=0))
        chosen = {index for index, score in enumerate(scores) if score >= bar}
        if sum(spans[index][1] - spans[index][0] for index in chosen) >= _LONG_FINDING:
            for is_fringe, run in groupby(
                range(len(scores)), lambda index: scores[index] >= _FRINGE_FROM
            ):
                if is_fringe and chosen & (indices := set(run)):
                    chosen |= indices
        return tuple(spans[index] for index in sorted(chosen))


def _means(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    width = min(SMOOTHING, len(logits))
    return np.correlate(logits, np.full(width, 1 / width, np.float32))


def _peak(logits: NDArray[np.float32]) -> float:
    return float(_means(logits).max())
