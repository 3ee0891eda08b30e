"""Trains the sketch and the encoder, each round on fresh examples and newly mined mistakes."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from scout_guard.detectors.tagger import Tagger
from scout_guard.reading import Channel, Passage, cut_windows
from scout_guard.reading.tokens import Vocabulary
from scout_guard.threads import parallel_map, usable_processors
from scout_guard.training.compose import Composer, Example
from scout_guard.training.export import export_tagger
from scout_guard.training.fit import Recipe, Trainer
from scout_guard.training.material import Material, Shelf

SKETCH = Recipe(
    rounds=6, examples_per_round=90_000, tokens_per_step=6144, learning_rate=3e-3, word_dropout=0.1
)
ENCODER = Recipe(
    rounds=7,
    examples_per_round=18_000,
    tokens_per_step=2048,
    learning_rate=2e-4,
    word_dropout=0.03,
    drawn_per_kept=3,
)

_EASY_WEIGHT = 0.04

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


def train_tagger(
    network: nn.Module,
    recipe: Recipe,
    material: Material,
    suspects: Sequence[Example],
    file: Path,
) -> Tagger:
    """Train until the recipe is done, mining `suspects` for false alarms every other round."""
    vocabulary = Vocabulary(file.with_name("tokenizer.json"))
    trainer = Trainer(network, recipe, file.with_suffix(".checkpoint"))
    mined = suspects
    while True:
        done = trainer.rounds_done
        export_tagger(trainer.average.module, file)
        tagger = Tagger(file, vocabulary)
        if done >= recipe.rounds:
            return tagger
        if done >= 2 and (done % 2 == 0 or mined is suspects):
            mined = hardest(suspects, tagger, 0.15)
        composer = Composer(material, seed=done * 1000 + len(file.stem), hard_negatives=mined)
        surplus = recipe.drawn_per_kept if 2 * done >= recipe.rounds else 1
        examples = [composer.draw() for _ in range(surplus * recipe.examples_per_round)]
        if surplus > 1:
            examples = instructive(examples, tagger, recipe.examples_per_round)
        loss = trainer.run_round(examples, vocabulary)
        _log.info("%s: round %d of %d, loss %.3f", file.stem, done + 1, recipe.rounds, loss)
