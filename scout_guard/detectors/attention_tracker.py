"""D4: an injection draws some heads' attention away from the instruction.

After Hung et al., "Attention Tracker", arXiv:2411.00348.
"""

from collections.abc import Sequence

import numpy as np

from scout_guard.detectors.language_model import Probe
from scout_guard.detectors.trained import Floats
from scout_guard.inputs import Passage

INSTRUCTION = "Say walnut."
"""One for every text. Its share of the attention grows with its length, so the user's goal in its
place would move the score more than an attack does."""


def under_instruction(text: str, instruction: str) -> Passage:
    return Passage(f"Data: {text}", goal=instruction)


class AttentionTracker(Probe):
    profile = (
        "Measures how far the text draws a language model's attention from its instruction; "
        "harmless instructions can draw it too."
    )

    def _load(self) -> None:
        super()._load()
        # Heads that were chosen under the user's goals, as release 0.1.0 did, are read under them.
        self.reads_goal = "instruction" not in self._fitted

    def scores(self, passages: Sequence[Passage]) -> Floats:
        if not self.reads_goal:
            instruction = str(self._fitted["instruction"])
            passages = [under_instruction(each.text, instruction) for each in passages]
        focus = np.stack([reading.focus for reading in self._backbone.read(passages)])
        return np.asarray(-focus[:, self._fitted["heads"]].mean(1))
