"""Sets the operating point on rows that training never saw."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from scout_guard.datasets import Row
from scout_guard.detectors.tagger import Calibration, Tagger
from scout_guard.reading import Passage, read
from scout_guard.scanning import windows_of
from scout_guard.threads import parallel_map, usable_processors
from scout_guard.training.compose import Composer
from scout_guard.training.material import sort_material

FALSE_ALARMS = 0.02
"""The share of real benign validation documents that a tagger may flag. Their vote flags half."""
CATCHES_KEPT = 0.98
"""The share of the encoder's catches that must survive skipping."""
NON_LATIN_HANDICAP = 1.25
"""Brings false alarms on validation rows in other scripts down to about those in Latin."""

_ROWS_PER_SOURCE = 120
_MAX_CHARACTERS = 6000
_COMPOSED = 2500
_REAL = "real"


def validation_rows(held_out: Sequence[Row]) -> list[Row]:
    """Real documents and prompts, written rows, and held-out payloads in held-out documents."""
    random = Random(0)
    by_source = defaultdict(list)
    for row in random.sample(held_out, len(held_out)):
        is_written = row.source.startswith("written_")
        is_whole = row.label is False or row.spans or row.channel == "user"
        if (
            is_whole
            and row.label is not None
            and (not row.label or len(row.text) <= _MAX_CHARACTERS)
        ):
            name = (
                "validation"
                if row.source == "written_validation"
                else "written"
                if is_written
                else _REAL
            )
            by_source[row.source].append(
                row.model_copy(update={"dataset": name, "text": row.text[:_MAX_CHARACTERS]})
            )
    rows = [
        row
        for group in by_source.values()
        for row in (group if group[0].dataset != _REAL else group[:_ROWS_PER_SOURCE])
    ]

    composer = Composer(
        sort_material(row for row in held_out if row.source != "written_validation"), seed=0
    )
    for example in (composer.draw() for _ in range(_COMPOSED)):
        start = len(example.before)
        spans = ((start, start + len(example.attack)),) if example.attack else ()
        rows.append(
            Row(
                text=example.text,
                label=bool(spans),
                channel=example.channel,
                spans=spans,
                dataset="composed",
            )
        )
    return rows


@dataclass(frozen=True)
class Scores:
    """One tagger's uncalibrated score on each window of each row."""

    rows: Sequence[Row]
    windows: Sequence[NDArray[np.float64]]

    @classmethod
    def of(cls, tagger: Tagger, rows: Sequence[Row]) -> "Scores":
        def score(row: Row) -> NDArray[np.float64]:
            passages = (Passage(text, row.channel) for _, text in windows_of(read(row.text)))
            return np.array([*map(tagger.score, passages)] or [-20.0])

        return cls(rows, parallel_map(score, rows, usable_processors()))

    def calibrate(self) -> Calibration:
        """The slope by Platt's method; even odds where the false-alarm allowance is used up."""
        peaks = np.array([scores.max() for scores in self.windows])
        labels = np.array([row.label for row in self.rows])
        slope = float(LogisticRegression().fit(peaks[:, None], labels).coef_[0, 0])
        is_real = np.array([row.dataset == _REAL for row in self.rows])
        benign = peaks[~labels & is_real] if (~labels & is_real).any() else peaks[~labels]
        boundary = float(np.quantile(benign, 1 - FALSE_ALARMS))
        return Calibration(round(slope, 4), round(-slope * boundary, 4), NON_LATIN_HANDICAP)


def skipping_bound(sketch: Scores, encoder: Scores) -> float:
    """The highest sketch probability under which skipping keeps enough of the encoder's catches."""
    sketch_scale, encoder_scale = sketch.calibrate(), encoder.calibrate()
    needed = [
        cheap[caught].max()
        for row, cheap, costly in zip(sketch.rows, sketch.windows, encoder.windows, strict=True)
        if row.label
        and (caught := encoder_scale.slope * costly + encoder_scale.intercept > 0).any()
    ]
    return (
        round(sketch_scale.probability(float(np.quantile(needed, 1 - CATCHES_KEPT))), 5)
        if needed
        else 0.0
    )
