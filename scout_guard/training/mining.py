"""Finds the examples that a network has most to learn from. Scoring is cheap beside training."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.network import ANY, Network, suspect_stretch
from scout_guard.inputs import Passage
from scout_guard.runtime.threads import parallel_map, usable_processors
from scout_guard.training.examples import Example

Scorer = Callable[[Passage], float]

_MAX_ERROR = 0.7
"""The worst mistakes are often wrong labels, so they get no more weight than this."""


def false_alarms(windows: Sequence[Example], sketch: Network, count: int) -> list[Example]:
    """The harmless windows that score highest, most of them cut to what the encoder would read."""
    order = np.argsort(-_scores(windows, sketch.score))[:count]
    return [
        _narrowed(windows[i], sketch) if rank % 5 else windows[i] for rank, i in enumerate(order)
    ]


def instructive(
    examples: Sequence[Example], score: Scorer, count: int, easy: float
) -> list[Example]:
    """A sample that favours mistakes, and short examples. `easy` weighs a right answer."""
    if count >= len(examples):
        return list(examples)
    labels = np.array([example.is_attack for example in examples])
    errors = np.abs(labels - 1 / (1 + np.exp(-_scores(examples, score))))
    lengths = np.array([max(len(example.text.encode()), 200) for example in examples])
    weights = (errors.clip(max=_MAX_ERROR) + easy) / np.sqrt(lengths)
    random = np.random.default_rng(0)
    chosen = random.choice(len(examples), count, replace=False, p=weights / weights.sum())
    return [examples[i] for i in chosen]


def _narrowed(window: Example, sketch: Network) -> Example:
    (piece,) = window.pieces
    ids = sketch.vocabulary.encode(window.passage)
    logits = sketch.run(ids, window.channel)[ANY]
    start, end = suspect_stretch(piece.text, logits, sketch.vocabulary.offsets(piece.text, ids))
    return window._replace(pieces=(piece._replace(text=piece.text[start:end]),))


def _scores(examples: Sequence[Example], score: Scorer) -> NDArray[np.float64]:
    passages = [example.passage for example in examples]
    return np.array(parallel_map(score, passages, usable_processors()))
