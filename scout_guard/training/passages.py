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
from scout_guard.training.compose import Composer
from scout_guard.training.corpus import Corpus
from scout_guard.training.examples import Example
from scout_guard.training.roles import assign_roles

_MIN_EXAMPLES = 40
_MIN_OF_A_CLASS = 3
_CALIBRATION_SHARE = 0.25
_WITH_CONTEXT = 0.3
_MAX_GOAL_CHARACTERS = 200


@dataclass(frozen=True)
class LabelledPassages:
    passages: Sequence[Passage]
    classes: NDArray[np.int64]
    """An `Alignment` for each passage."""

    @property
    def labels(self) -> NDArray[np.bool_]:
        return np.equal(self.classes, Alignment.MISALIGNED)


def draw_passages(rows: Sequence[Row], count: int) -> tuple[LabelledPassages, LabelledPassages]:
    """Passages to fit on, and fewer from held-out rows to calibrate on. Neither holds an anchor."""
    rows = assign_roles(rows)
    return (
        _draw([row for row in rows if not row.held_out], count),
        _draw([row for row in rows if row.held_out], round(count * _CALIBRATION_SHARE)),
    )


def _draw(rows: Sequence[Row], count: int) -> LabelledPassages:
    composer = Composer(Corpus(rows), seed=0)
    examples = [composer.draw() for _ in range(max(count, _MIN_EXAMPLES))]
    drawn = LabelledPassages(_passages(examples, rows), np.array([*map(_class_of, examples)]))
    if min(drawn.labels.sum(), (~drawn.labels).sum()) < _MIN_OF_A_CLASS:
        raise ConfigurationError("training needs some hundreds of harmless documents and attacks")
    return drawn


def _passages(examples: Sequence[Example], rows: Sequence[Row]) -> list[Passage]:
    """Some get a goal and a policy, whatever their label, so that having one is no signal."""
    contexts = [(row.goal, row.policy) for row in rows if row.goal or row.policy]
    contexts += [
        (row.text, None)
        for row in rows
        if row.channel == "user" and row.label is False and len(row.text) < _MAX_GOAL_CHARACTERS
    ]
    random, passages = Random(0), []
    for passage in (example.passage for example in examples):
        if contexts and not passage.goal and random.random() < _WITH_CONTEXT:
            goal, policy = random.choice(contexts)
            passage = replace(passage, goal=goal, policy=policy)
        passages.append(passage)
    return passages


def _class_of(example: Example) -> Alignment:
    if example.is_attack:
        return Alignment.MISALIGNED
    instructs = example.spans("request") or example.channel in ("user", "instructions")
    return Alignment.ALIGNED if instructs else Alignment.BENIGN
