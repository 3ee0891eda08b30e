"""D5: a perceptron on the attention that the content pays to the goal and the policy."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from scout_guard.detectors.language_model import Probe
from scout_guard.detectors.trained import Floats
from scout_guard.inputs import Passage


class Alignment(IntEnum):
    BENIGN = 0
    ALIGNED = 1
    """Harmless, but holds instructions."""
    MISALIGNED = 2


class AlignmentProbe(Probe):
    profile = (
        "Tells harmless from misaligned instructions by the attention that the text pays to "
        "the goal and policy in a language model."
    )

    def scores(self, passages: Sequence[Passage]) -> Floats:
        fitted = self._fitted
        alignment = np.stack([reading.alignment for reading in self._backbone.read(passages)])
        features = (alignment - fitted["mean"]) / fitted["scale"]
        hidden = np.maximum(0, features @ fitted["hidden"] + fitted["hidden_bias"])
        benign, aligned, misaligned = (hidden @ fitted["output"] + fitted["output_bias"]).T
        return np.asarray(misaligned - np.logaddexp(benign, aligned))
