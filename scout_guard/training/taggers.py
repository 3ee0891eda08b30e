"""Trains the sketch and the two encoders together, each round on fresh examples."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from scout_guard.detectors.network import Network, is_foreign
from scout_guard.reading.tokens import Vocabulary
from scout_guard.training.batches import encode
from scout_guard.training.compose import Composer
from scout_guard.training.corpus import Corpus
from scout_guard.training.examples import Example, Piece
from scout_guard.training.export import export_tagger
from scout_guard.training.fit import Recipe, Trainer
from scout_guard.training.mining import false_alarms, instructive

SKETCH = Recipe(44_000, tokens_per_step=8192, learning_rate=5e-3, word_dropout=0.08, word_swaps=0.2)
ENGLISH = Recipe(
    15_000,
    tokens_per_step=4096,
    learning_rate=4e-4,
    word_dropout=0.04,
    word_swaps=0.1,
    share_of_start=0.2,
)
MULTILINGUAL = Recipe(
    7500,
    tokens_per_step=4096,
    learning_rate=5e-4,
    word_dropout=0.02,
    word_swaps=0.1,
    share_of_start=0.2,
)

_WINDOWS_PER_EXAMPLE = 0.3
_MINED_SHARE = 0.1
_MINED_ROUNDS = 6
_CANDIDATE_SHARE = 0.9
_ENGLISH_FOR_MULTILINGUAL = 0.4
"""Its windows hold English too, and what it learns in English carries over."""

_log = logging.getLogger(__name__)


class Student:
    """A network in training, and its latest export."""

    def __init__(
        self, module: nn.Module, recipe: Recipe, similar: Tensor, file: Path, tokenizer: Path
    ) -> None:
        self.recipe, self._file, self._vocabulary = recipe, file, Vocabulary(tokenizer)
        self._trainer = Trainer(module, recipe, similar, file.with_suffix(".checkpoint"))
        self.network = self._export()

    @property
    def rounds_done(self) -> int:
        return self._trainer.rounds_done

    def study(self, examples: Sequence[Example], rounds: int) -> None:
        loss = self._trainer.run_round([encode(each, self.network) for each in examples], rounds)
        self._trainer.save()
        self.network = self._export()
        _log.info("%s: round %d of %d, loss %.3f", self._file.stem, self.rounds_done, rounds, loss)

    def _export(self) -> Network:
        export_tagger(self._trainer.result(), self._file)
        return Network(self._file, self._vocabulary)


def train_taggers(
    sketch: Student,
    english: Student,
    multilingual: Student,
    corpus: Corpus,
    rounds: int,
    work: Path,
) -> None:
    """The sketch studies every example, and helps choose the few that an encoder has time for."""
    foreignness = np.load(work / "foreignness.npy").astype(np.float32)
    for number in range(multilingual.rounds_done, rounds):
        composer = Composer(corpus, number, _mined(corpus, sketch, number, work))
        examples = [composer.draw() for _ in range(sketch.recipe.examples_per_round)]
        if sketch.rounds_done == number:
            plain = [each._replace(goal=None) for each in examples if not each.needs_goal]
            sketch.study(plain, rounds)
        languages: dict[bool, list[Example]] = {True: [], False: []}
        for example in examples[: 1 + int(_CANDIDATE_SHARE * len(examples))]:
            ids = sketch.network.vocabulary.encode(example.passage)
            languages[is_foreign(ids, foreignness)].append(example)
        foreign, rest = languages[True], languages[False]
        foreign += rest[: 1 + int(_ENGLISH_FOR_MULTILINGUAL * len(foreign))]
        for encoder, candidates in ((english, rest or foreign), (multilingual, foreign)):
            if encoder.rounds_done == number:
                count = encoder.recipe.examples_per_round
                encoder.study(instructive(candidates, sketch.network, count), rounds)


def _mined(corpus: Corpus, sketch: Student, number: int, work: Path) -> list[Example]:
    """The sketch's false alarms on real text, in this round and the last few."""
    if number and not (file := work / f"mined-{number}.json").exists():
        composer = Composer(corpus, -number)
        count = 1 + int(_WINDOWS_PER_EXAMPLE * sketch.recipe.examples_per_round)
        windows = [composer.window() for _ in range(count)]
        found = false_alarms(windows, sketch.network, 1 + int(_MINED_SHARE * count))
        file.write_text(json.dumps([(*each.pieces[0], each.channel) for each in found]))
    return [
        Example((Piece(text, label),), channel)
        for past in range(max(1, number + 1 - _MINED_ROUNDS), number + 1)
        for text, label, channel in json.loads((work / f"mined-{past}.json").read_text())
    ]
