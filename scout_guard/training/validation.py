"""Sets the operating point on rows that training never saw."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from scout_guard.detectors.tagger import Calibration, Tagger
from scout_guard.evaluation.datasets import Row
from scout_guard.inputs import Passage
from scout_guard.pipeline.document import windows_of
from scout_guard.reading import read
from scout_guard.routing.triage import TriagePolicy
from scout_guard.runtime.threads import parallel_map, usable_processors
from scout_guard.training.compose import Composer
from scout_guard.training.material import sort_material

FALSE_ALARMS = 0.01
"""The share of real benign validation documents that the taggers' vote may flag."""
CATCHES_KEPT = 0.998
"""Of the attacks that the vote flags or doubts, the share that must survive skipping."""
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

    def platt(self) -> Calibration:
        """Platt's scaling of each row's highest score."""
        peaks = np.array([scores.max() for scores in self.windows])
        fit = LogisticRegression().fit(peaks[:, None], [row.label for row in self.rows])
        return Calibration(float(fit.coef_[0, 0]), float(fit.intercept_[0]), NON_LATIN_HANDICAP)


@dataclass(frozen=True)
class OperatingPoint:
    calibration: dict[str, Calibration]
    skip_below: float


def operating_point(sketch: Scores, encoder: Scores) -> OperatingPoint:
    """Even odds where the two taggers' vote uses up the false-alarm allowance, and the highest
    sketch probability under which skipping the encoder keeps enough of that vote's catches."""
    cheap, costly = sketch.platt(), encoder.platt()
    votes = [
        (cheap.slope * first + cheap.intercept + costly.slope * second + costly.intercept) / 2
        - TriagePolicy(allowance_slope=0.6, max_allowance=1.8).length_allowance(len(first))
        for first, second in zip(sketch.windows, encoder.windows, strict=True)
    ]
    benign = [
        (row, vote.max()) for row, vote in zip(sketch.rows, votes, strict=True) if not row.label
    ]
    real = [peak for row, peak in benign if row.dataset == _REAL]
    boundary = float(np.quantile(real or [peak for _, peak in benign], 1 - FALSE_ALARMS))
    cheap, costly = (
        replace(each, slope=round(each.slope, 4), intercept=round(each.intercept - boundary, 4))
        for each in (cheap, costly)
    )
    doubt = boundary - logit(TriagePolicy().tau)
    needed = [
        cheap.probability(scores[vote > doubt].max())
        for row, scores, vote in zip(sketch.rows, sketch.windows, votes, strict=True)
        if row.label and vote.max() > doubt
    ]
    bound = round(float(np.quantile(needed or [0], 1 - CATCHES_KEPT)), 5)
    return OperatingPoint({"sketch": cheap, "encoder": costly}, bound)
