"""D8: a linear probe on one layer of a language model's hidden states."""

from collections.abc import Sequence

import numpy as np

from scout_guard.detectors.language_model import Probe
from scout_guard.detectors.trained import Floats
from scout_guard.inputs import Passage


class HiddenProbe(Probe):
    profile = "A linear probe on a language model's hidden states after it has read the text."

    def scores(self, passages: Sequence[Passage]) -> Floats:
        fitted = self._fitted
        states = np.stack([each.states[fitted["layer"]] for each in self._backbone.read(passages)])
        return np.asarray((states - fitted["mean"]) @ fitted["direction"])
