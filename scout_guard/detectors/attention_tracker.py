"""D4: an injection draws some heads' attention away from the instruction."""

from scout_guard.detectors.language_model import Probe
from scout_guard.inputs import Passage


class AttentionTracker(Probe):
    profile = (
        "Measures how far the text draws a language model's attention from its instruction; "
        "harmless instructions can draw it too."
    )

    def score(self, passage: Passage) -> float:
        return -float(self._backbone.read(passage).focus[self._fitted["heads"]].mean())
