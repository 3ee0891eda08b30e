"""D8: a linear probe on one layer of a language model's hidden states."""

from scout_guard.detectors.language_model import Probe
from scout_guard.inputs import Passage


class HiddenProbe(Probe):
    profile = "A linear probe on a language model's hidden states after it has read the text."

    def score(self, passage: Passage) -> float:
        state = self._backbone.read(passage).states[self._fitted["layer"]]
        return float((state - self._fitted["mean"]) @ self._fitted["direction"])
