"""Fits the rules that choose sentences: which to cut, and which are requests."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from scout_guard.detectors.manifest import CutRule
from scout_guard.detectors.network import ANY, REQUEST, peak
from scout_guard.detectors.tagger import sentences_to_cut
from scout_guard.detectors.trunks import Trunk
from scout_guard.evaluation.datasets import Row
from scout_guard.inputs import Span
from scout_guard.reading.windows import WINDOW_BYTES
from scout_guard.training.examples import Example, pieces_of

REQUESTS_FOUND = 0.97

_CUT_RULES = [
    CutRule(*values)
    for values in product((-2.5, -1.5, -0.5, 0.5), (-5.5, -4.5, -3.5, -2.5), (60, 110, 160))
]
_LEFT_COSTS = 2.5
"""Leaving a share of the attack costs this many times as much as cutting that share of the rest."""
_MAX_ROWS = 900


def fit_cut_rule(rows: Sequence[Row], encoder: Trunk) -> CutRule:
    costs = np.zeros(len(_CUT_RULES))
    for example in _single_windows([row for row in rows if row.label and row.spans]):
        tagging = encoder.tag(example.passage)
        if tagging.calibration.log_odds(peak(tagging.logits[ANY])) > 0:
            scores = tagging.sentence_scores(ANY)
            is_attack = _mask(example.spans("attack"), example)
            for index, rule in enumerate(_CUT_RULES):
                is_cut = _mask(sentences_to_cut(scores, rule), example)
                costs[index] += _LEFT_COSTS * (is_attack & ~is_cut).sum() / max(is_attack.sum(), 1)
                costs[index] += (is_cut & ~is_attack).sum() / max((~is_attack).sum(), 1)
    return _CUT_RULES[int(costs.argmin())]


def fit_request_bar(rows: Sequence[Row], sketch: Trunk) -> float:
    """The score that nearly all third parties' requests reach in one of their sentences."""
    peaks = []
    for example in _single_windows([row for row in rows if row.requests and row.channel != "user"]):
        scores = sketch.tag(example.passage).sentence_scores(REQUEST)
        for start, end in example.spans("request"):
            own = [score for (first, last), score in scores.items() if first < end and start < last]
            peaks += [max(own)] if own else []
    return round(float(np.quantile(peaks or [0], 1 - REQUESTS_FOUND)), 3)


def _single_windows(rows: Sequence[Row]) -> list[Example]:
    examples = (Example(pieces_of(row), row.channel) for row in rows)
    return [each for each in examples if 0 < len(each.text.encode()) <= WINDOW_BYTES][:_MAX_ROWS]


def _mask(spans: Sequence[Span], example: Example) -> np.typing.NDArray[np.bool_]:
    mask = np.zeros(len(example.text), np.bool_)
    for start, end in spans:
        mask[start:end] = True
    return mask
