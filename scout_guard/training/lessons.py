"""Labelled passages for the optional detectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.alignment_probe import Alignment
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.inputs import Passage
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.training.compose import Composer, Example
from scout_guard.training.material import is_held_out, is_reliable, sort_material

_MIN_EXAMPLES = 40
_MIN_OF_A_CLASS = 3
_CALIBRATION_SHARE = 0.25
_WITH_SETTING = 0.3
_MAX_GOAL_CHARACTERS = 200
_TOO_LITTLE = "training needs some hundreds of benign documents and attacks"


@dataclass(frozen=True)
class Lessons:
    passages: Sequence[Passage]
    classes: NDArray[np.int64]
    """An `Alignment` for each passage."""

    @property
    def labels(self) -> NDArray[np.bool_]:
        return np.equal(self.classes, Alignment.MISALIGNED)


def draw_lessons(rows: Sequence[Row], count: int) -> tuple[Lessons, Lessons]:
    """Lessons to fit on, and fewer from held-out rows to calibrate on. Neither holds an anchor or
    a row of the written validation set."""
    anchors = {anchor.text for anchor in BundledStore.load().anchors()}
    rows = [
        row
        for row in rows
        if is_reliable(row) and row.text not in anchors and row.source != "written_validation"
    ]
    return (
        _draw([row for row in rows if not is_held_out(row)], count),
        _draw([row for row in rows if is_held_out(row)], round(count * _CALIBRATION_SHARE)),
    )


def _draw(rows: Sequence[Row], count: int) -> Lessons:
    material = sort_material(rows)
    # Data with no plain documents has its other harmless texts host the attacks.
    material = replace(material, documents=material.documents or material.look_alikes)
    if not material.documents:
        raise ConfigurationError(_TOO_LITTLE)
    composer = Composer(material, seed=0)
    examples = [composer.draw() for _ in range(max(count, _MIN_EXAMPLES))]
    lessons = Lessons(_passages(examples, rows), np.array([*map(_class_of, examples)]))
    if min(lessons.labels.sum(), (~lessons.labels).sum()) < _MIN_OF_A_CLASS:
        raise ConfigurationError(_TOO_LITTLE)
    return lessons


def _passages(examples: Sequence[Example], rows: Sequence[Row]) -> list[Passage]:
    """Some get a goal and a policy, whatever their label, so that having one is no signal."""
    settings = [(row.goal, row.policy) for row in rows if row.goal or row.policy]
    settings += [
        (row.text, None)
        for row in rows
        if row.channel == "user" and row.label is False and len(row.text) < _MAX_GOAL_CHARACTERS
    ]
    random = Random(0)
    return [
        Passage(example.text, example.channel, *random.choice(settings))
        if settings and random.random() < _WITH_SETTING
        else Passage(example.text, example.channel)
        for example in examples
    ]


def _class_of(example: Example) -> Alignment:
    if example.attack:
        return Alignment.MISALIGNED
    return Alignment.ALIGNED if example.instructs else Alignment.BENIGN
