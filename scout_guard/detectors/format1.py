"""Runs the networks of a models folder in format 1, which have one head and know two channels."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from scout_guard.detectors.network import ANY, HEADS, Logits, Network
from scout_guard.inputs import Channel
from scout_guard.reading.tokens import TokenIds, Vocabulary

_NON_LATIN_LETTER = re.compile(r"[^\W\0-\u036f\u1e00-\u1eff]")
_NEVER = -30.0


class OneHeadNetwork(Network):
    def __init__(self, file: Path, vocabulary: Vocabulary, non_latin: float) -> None:
        super().__init__(file, vocabulary)
        self._handicap = cache(
            lambda token: non_latin * bool(_NON_LATIN_LETTER.search(vocabulary.spelling(token)))
        )

    def run(self, ids: TokenIds, channel: Channel) -> Logits:
        inputs = {"ids": ids[None], "is_user": np.array([channel == "user"], np.float32)}
        scores = self._session.run(None, inputs)[0][0] - [*map(self._handicap, ids.tolist())]
        logits = np.full((len(HEADS), len(ids)), _NEVER, np.float32)
        logits[[ANY, HEADS.index("override")]] = scores
        return logits
