"""A token tagger in ONNX, and what can be read from its logits."""

import os
from collections.abc import Iterable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.base import ATTACKS
from scout_guard.inputs import CHANNELS, Channel, Span
from scout_guard.reading.tokens import END, TokenIds, Vocabulary

Logits = NDArray[np.float32]

HEADS = ("any", *ATTACKS, "request")
"""The rows of a network's output. "any" is the three classes of attack together."""
ANY, REQUEST = HEADS.index("any"), HEADS.index("request")

SMOOTHING = 8
"""A score is the highest mean logit over this many tokens."""
MAX_TOKENS = 512

_GOAL_TOKENS = 32
_GOAL_CHARACTERS = 400
_SUSPECT_FROM = -3.5
_CONTEXT_TOKENS = 18
_FOREIGN_FROM = 1.0
_SLOW_FUSIONS = ["SkipLayerNormFusion"]
"""On a CPU, the fused kernel takes five times as long as the two that it replaces."""
_CHANNEL_IDS = {channel: np.array([index]) for index, channel in enumerate(CHANNELS)}
_KERNELS = {width: np.full(width, 1 / width, np.float32) for width in range(1, SMOOTHING + 1)}


class Network:
    """Opened at its first use, as many inputs never reach the larger networks."""

    def __init__(self, file: Path, tokenizer: Path | Vocabulary) -> None:
        self._file, self._tokenizer = file, tokenizer

    @cached_property
    def vocabulary(self) -> Vocabulary:
        tokenizer = self._tokenizer
        return Vocabulary(tokenizer) if isinstance(tokenizer, Path) else tokenizer

    def run(self, ids: TokenIds, channel: Channel) -> Logits:
        """A row for each of `HEADS`, and a column for each token."""
        # No batches: int8 scales are set by the whole batch, so its neighbours would move a score.
        inputs = {"ids": ids[None], "channel": _CHANNEL_IDS[channel]}
        logits: Logits = self._session.run(["logits"], inputs)[0][0]
        return logits

    def with_goal(self, ids: TokenIds, goal: str) -> TokenIds:
        """A text's ids followed by the opening of the user's goal."""
        legible = goal[:_GOAL_CHARACTERS].encode(errors="replace").decode()
        opening = self.vocabulary.split(legible)[:_GOAL_TOKENS]
        return np.array([*ids, *opening, END][:MAX_TOKENS], np.int64)

    @cached_property
    def _session(self) -> Any:
        onnxruntime = import_runtime()
        options = onnxruntime.SessionOptions()
        # Passages run side by side instead. That scales better, and survives a fork.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Never the full list: it holds a provider that calls a remote service.
        wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
        return onnxruntime.InferenceSession(
            str(self._file), options, providers, disabled_optimizers=_SLOW_FUSIONS
        )


def import_runtime() -> ModuleType:
    # ONNX Runtime reports usage by default, and reads this when it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_module("onnxruntime")


def smoothed(logits: Logits) -> Logits:
    return np.correlate(logits, _KERNELS[min(SMOOTHING, len(logits))])


def peak(logits: Logits) -> float:
    means = smoothed(logits)
    return float(means[means.argmax()])  # On short arrays, `max` takes several times as long.


def peaks(logits: Logits, ranges: Iterable[tuple[int, int]]) -> list[float]:
    """The `peak` of each range of tokens, with one pass over them all."""
    values, means = logits.tolist(), smoothed(logits).tolist()
    return [
        max(means[first : last - SMOOTHING + 1])
        if last - first >= SMOOTHING
        else sum(values[first:last]) / (last - first)
        for first, last in ranges
    ]


def suspect_stretch(text: str, logits: Logits, offsets: NDArray[np.intp]) -> Span:
    """The words from the first suspect token to the last, with some context."""
    means = smoothed(logits)
    suspects = (means >= min(_SUSPECT_FROM, means[means.argmax()])).nonzero()[0]
    start = int(offsets[max(0, suspects[0] - _CONTEXT_TOKENS)])
    end = int(offsets[min(len(offsets) - 1, suspects[-1] + SMOOTHING + _CONTEXT_TOKENS)])
    word_start, word_end = text.rfind(" ", max(0, start - 20), start), text.find(" ", end, end + 20)
    return (word_start + 1 if word_start >= 0 else start), max(word_end, end)


def is_foreign(ids: TokenIds, foreignness: Logits) -> bool:
    """Whether some run of tokens is far more likely in other languages than in English."""
    return len(ids) > 2 and peak(foreignness[ids[1:-1]]) > _FOREIGN_FROM
