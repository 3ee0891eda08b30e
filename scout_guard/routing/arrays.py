"""The arrays that routing works on. A row is a window or an anchor, and a column a detector."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Vectors = NDArray[np.float32]

_SUREST = 1e-3


def log_odds(probabilities: Floats) -> Floats:
    """Of probabilities held a little away from 0 and 1, so that no single term has a veto."""
    held = np.minimum(np.maximum(probabilities, _SUREST), 1 - _SUREST)
    odds: Floats = np.log(held / (1 - held))
    return odds


def logistic(odds: Floats) -> Floats:
    """The probabilities that have these log-odds."""
    probabilities: Floats = 0.5 + 0.5 * np.tanh(odds / 2)
    return probabilities
