"""Finds the examples that a network has most to learn from. Scoring is cheap beside training."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.network import ANY, Network, peak, suspect_stretch
from scout_guard.inputs import Passage
from scout_guard.routing.arrays import logistic
from scout_guard.runtime.threads import parallel_map, usable_processors
from scout_guard.training.examples import Example

_SHORT_BYTES = 190
_EASY_WEIGHT = 0.25
"""An encoder sees few examples, and learns slowly if all of them are hard."""
_MAX_ERROR = 0.6
"""The worst mistakes are often wrong labels, so they get no more weight than this."""


def false_alarms(windows: Sequence[Example], sketch: Network, count: int) -> list[Example]:
    """The harmless windows that score highest, most of them cut to what the encoder would read."""
    order = np.argsort(-_scores(windows, sketch))[:count]
    return [
        _narrowed(windows[i], sketch) if rank % 5 else windows[i] for rank, i in enumerate(order)
    ]


def instructive(examples: Sequence[Example], sketch: Network, count: int) -> list[Example]:
    """A sample that favours the sketch's mistakes, and examples that are cheap to train on."""
    if count >= len(examples):
        return list(examples)
    labels = np.array([example.is_attack for example in examples])
    errors = np.abs(labels - logistic(_scores(examples, sketch)))
    sizes = np.array([max(len(example.text.encode()), _SHORT_BYTES) for example in examples])
    weights = (errors.clip(max=_MAX_ERROR) + _EASY_WEIGHT) / sizes
    random = np.random.default_rng(0)
    chosen = random.choice(len(examples), count, replace=False, p=weights / weights.sum())
    return [examples[i] for i in chosen]


def _narrowed(window: Example, sketch: Network) -> Example:
    (piece,) = window.pieces
    ids = sketch.vocabulary.encode(window.passage)
    logits = sketch.run(ids, window.channel)[ANY]
    start, end = suspect_stretch(piece.text, logits, sketch.vocabulary.offsets(piece.text, ids))
    return window._replace(pieces=(piece._replace(text=piece.text[start:end]),))


def _scores(examples: Sequence[Example], sketch: Network) -> NDArray[np.float64]:
    passages = [Passage(example.text, example.channel) for example in examples]

    def score(passage: Passage) -> float:
        return peak(sketch.run(sketch.vocabulary.encode(passage), passage.channel)[ANY])

    return np.array(parallel_map(score, passages, usable_processors()))
