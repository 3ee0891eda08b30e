"""Trains the sketch and the encoder, each round on fresh examples and newly mined mistakes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from scout_guard.detectors.tagger import Tagger
from scout_guard.inputs import Channel, Passage
from scout_guard.reading import cut_windows
from scout_guard.reading.tokens import Vocabulary
from scout_guard.runtime.threads import parallel_map, usable_processors
from scout_guard.training.compose import Composer, Example
from scout_guard.training.export import export_tagger
from scout_guard.training.fit import Recipe, Trainer
from scout_guard.training.material import Material, Shelf

SKETCH = Recipe(
    rounds=6,
    examples_per_round=100_000,
    tokens_per_step=8192,
    learning_rate=5e-3,
    word_dropout=0.1,
    word_swaps=0.3,
)
ENCODER = Recipe(
    rounds=5,
    examples_per_round=14_000,
    tokens_per_step=6144,
    learning_rate=5e-4,
    word_dropout=0.03,
    word_swaps=0.1,
)

_EASY_WEIGHT = 0.04
_DRAWN_PER_KEPT = 5
_SCORED_PER_KEPT = 2

_log = logging.getLogger(__name__)


def benign_windows(material: Material) -> list[Example]:
    """Every window of the real benign text."""
    shelves: dict[Channel, Shelf[str]] = {"data": material.documents, "user": material.prompts}
    windows = [
        Example(text[start:end], channel=channel)
        for channel, shelf in shelves.items()
        for texts in shelf.by_source.values()
        for text in texts
        for start, end in cut_windows(text)
    ]
    return list(dict.fromkeys(windows))


def hardest(windows: Sequence[Example], tagger: Tagger, share: float) -> list[Example]:
    """The share of the benign windows that a tagger scores highest."""
    order = np.argsort(_scores(windows, tagger))[::-1]
    return [windows[i] for i in order[: round(share * len(windows))]]


def narrowed(windows: Sequence[Example], guide: Tagger, vocabulary: Vocabulary) -> list[Example]:
    """Three in four cut to about the stretch that the encoder would be shown in a scan."""

    def narrow(window: Example) -> Example:
        passage = Passage(text := window.text, window.channel)
        stretch = guide.suspect_stretch(passage)
        per_token = len(text) / max(1, len(vocabulary.encode(passage)) - 2)
        start = text.rfind(" ", 0, round((stretch.start - 1) * per_token)) + 1
        end = text.find(" ", round((stretch.stop - 1) * per_token))
        return window._replace(before=text[start : end if end > 0 else None])

    return [narrow(window) if index % 4 else window for index, window in enumerate(windows)]


def instructive(examples: Sequence[Example], tagger: Tagger, count: int) -> list[Example]:
    """A sample that favours the tagger's mistakes. Scoring costs far less than training does."""
    labels = np.array([bool(example.attack) for example in examples])
    weights = np.abs(labels - 1 / (1 + np.exp(-_scores(examples, tagger)))) + _EASY_WEIGHT
    random = np.random.default_rng(0)
    chosen = random.choice(len(examples), count, replace=False, p=weights / weights.sum())
    return [examples[i] for i in chosen]


def _scores(examples: Sequence[Example], tagger: Tagger) -> NDArray[np.float64]:
    passages = [Passage(example.text, example.channel) for example in examples]
    return np.array(parallel_map(tagger.score, passages, usable_processors()))


@dataclass(frozen=True)
class Course:
    """What both taggers are trained on."""

    material: Material
    vocabulary: Vocabulary
    similar_tokens: Tensor


def train_tagger(
    network: nn.Module,
    recipe: Recipe,
    course: Course,
    suspects: Sequence[Example],
    file: Path,
    screen: Tagger | None = None,
) -> Tagger:
    """Train until the recipe is done, mining `suspects` for false alarms every other round.

    A cheap `screen` drops most of the easy examples before the network itself picks among them.
    """
    trainer = Trainer(network, recipe, course.similar_tokens, file.with_suffix(".checkpoint"))
    mined = suspects
    while True:
        done = trainer.rounds_done
        export_tagger(trainer.average.module, file)
        tagger = Tagger(file, course.vocabulary)
        if done >= recipe.rounds:
            return tagger
        if done >= 2 and (done % 2 == 0 or mined is suspects):
            mined = hardest(suspects, tagger, 0.2)
        composer = Composer(course.material, done * 1000 + len(file.stem), hard_negatives=mined)
        count = recipe.examples_per_round
        examples = [composer.draw() for _ in range(count * (_DRAWN_PER_KEPT if screen else 1))]
        if screen:
            examples = instructive(examples, screen, count * _SCORED_PER_KEPT)
            examples = instructive(examples, tagger, count)
        loss = trainer.run_round(examples, course.vocabulary)
        _log.info("%s: round %d of %d, loss %.3f", file.stem, done + 1, recipe.rounds, loss)
