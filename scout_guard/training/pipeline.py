"""`scout-guard train`: from data files to a folder of models."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from scout_guard.detectors.shipped import Models
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.training import taggers
from scout_guard.training.anchors import anchors_from
from scout_guard.training.corpus import Corpus
from scout_guard.training.fit import Recipe
from scout_guard.training.publish import publish
from scout_guard.training.starting_point import StartingPoint, from_backbones, from_models
from scout_guard.training.taggers import Student, train_taggers
from scout_guard.training.validation import validation_rows
from scout_guard.training.vocabulary import similar_words

ROUNDS = 12
FURTHER_ROUNDS = 3

_log = logging.getLogger(__name__)


def build_models(
    rows: Sequence[Row],
    out: Path,
    work: Path,
    scale: float = 1.0,
    rounds: int | None = None,
    start_from: Models | None = None,
) -> None:
    """Train the default pool on rows that have their roles. Every step resumes from `work`.

    `scale` multiplies the number of examples in each round. Rows that are new when a run resumes
    take part in the rounds that are left.
    """
    anchors = anchors_from(row for row in rows if row.role == "anchor")
    anchors = anchors or BundledStore.load().anchors()
    anchor_texts = {anchor.text for anchor in anchors}
    rows = [row for row in rows if row.text not in anchor_texts]
    training = [row for row in rows if not row.held_out]
    held_out = [row for row in rows if row.held_out]
    if len({row.label is False for row in held_out}) < 2:
        raise ConfigurationError("training needs some hundreds of harmless documents and attacks")
    work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)

    start = from_models(start_from, work) if start_from else from_backbones(training, work, scale)
    rounds = rounds or (FURTHER_ROUNDS if start_from else ROUNDS)
    sketch, english, multilingual = _students(start, work, scale)
    if multilingual.rounds_done >= rounds:
        _log.warning("%s holds a finished run; raise --rounds to train on any new rows", work)
    train_taggers(sketch, english, multilingual, Corpus(training), rounds, work)
    publish(work, validation_rows(held_out), anchors, out)


def _students(start: StartingPoint, work: Path, scale: float) -> list[Student]:
    tokenizers = {"english": work / "english.json", "multilingual": work / "tokenizer.json"}
    if not (file := work / "similar.safetensors").exists():
        vectors = {"english": start.english.words.weight, "multilingual": start.meanings}
        save_file({name: similar_words(vectors[name], tokenizers[name]) for name in vectors}, file)
    similar: dict[str, Tensor] = load_file(file)
    plans: list[tuple[str, nn.Module, Recipe, str]] = [
        ("sketch", start.sketch, taggers.SKETCH, "multilingual"),
        ("english", start.english, taggers.ENGLISH, "english"),
        ("multilingual", start.multilingual, taggers.MULTILINGUAL, "multilingual"),
    ]
    return [
        Student(
            module,
            replace(recipe, examples_per_round=max(1, round(recipe.examples_per_round * scale))),
            similar[language],
            work / f"{name}.onnx",
            tokenizers[language],
        )
        for name, module, recipe, language in plans
    ]
