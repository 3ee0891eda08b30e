import numpy as np
import pytest

from scout_guard.detectors.network import SMOOTHING, peak, peaks


@pytest.mark.parametrize("length", [1, SMOOTHING - 1, SMOOTHING, SMOOTHING + 1, 30])
def test_each_range_scores_as_it_would_alone(length):
    logits = np.random.default_rng(length).normal(0, 4, length).astype(np.float32)
    ranges = [(first, last) for last in range(length + 1) for first in range(last)]
    alone = [peak(logits[first:last]) for first, last in ranges]
    assert peaks(logits, ranges) == pytest.approx(alone, abs=1e-5)
