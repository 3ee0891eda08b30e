"""`scout-guard train`: from data files and public backbones to a folder of models."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.reading.tokens import Vocabulary
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.training import taggers, vocabulary
from scout_guard.training.anchors import anchors_from
from scout_guard.training.corpus import Corpus
from scout_guard.training.fit import Recipe
from scout_guard.training.networks import Encoder, Sketch
from scout_guard.training.publish import publish
from scout_guard.training.structure import train_structure
from scout_guard.training.taggers import Student, train_taggers
from scout_guard.training.validation import validation_rows

ROUNDS = 9

_ENGLISH_DEPTH, _MULTILINGUAL_DEPTH = 5, 6
_MIN_PIECES = 4000
_FEATURES = 192
_SAMPLED_CHARACTERS = 800

_log = logging.getLogger(__name__)


def build_models(
    rows: Sequence[Row], out: Path, work: Path, scale: float = 1.0, rounds: int = ROUNDS
) -> None:
    """Train the default pool on rows that have their roles. Every step resumes from `work`.

    `scale` multiplies the number of examples in each round. Rows that are new when a run resumes
    take part in the rounds that are left.
    """
    training = [row for row in rows if not row.held_out and row.role != "anchor"]
    corpus = Corpus(training)
    if len({row.label is False for row in rows if row.held_out}) < 2:
        raise ConfigurationError("training needs some hundreds of harmless documents and attacks")
    work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    tables = _tables(training, work, scale)

    def student(name: str, module: torch.nn.Module, recipe: Recipe, language: str) -> Student:
        count = max(1, round(recipe.examples_per_round * scale))
        return Student(
            module,
            replace(recipe, examples_per_round=count),
            tables[language],
            work / f"{name}.onnx",
            work / ("english.json" if language == "english" else "tokenizer.json"),
        )

    english = Encoder(vocabulary.ENGLISH_BACKBONE, _ENGLISH_DEPTH)
    others = Encoder(vocabulary.MULTILINGUAL_BACKBONE, _MULTILINGUAL_DEPTH, tables["embeddings"])
    train_taggers(
        student("sketch", Sketch(tables["features"]), taggers.SKETCH, "multilingual"),
        student("english", english, taggers.ENGLISH, "english"),
        student("multilingual", others, taggers.MULTILINGUAL, "multilingual"),
        corpus,
        rounds,
        work,
    )
    if not (structure := work / "structure.npz").exists():
        _log.info("training the retrieval embedder")
        train_structure(
            training, tables["features"], Vocabulary(work / "tokenizer.json"), structure
        )
    own_anchors = anchors_from(row for row in rows if row.role == "anchor")
    held_out = [row for row in rows if row.held_out and row.role != "anchor"]
    publish(work, validation_rows(held_out), own_anchors or BundledStore.load().anchors(), out)


def _tables(training: Sequence[Row], work: Path, scale: float) -> dict[str, Tensor]:
    """Write the tokenizers, and return what is known of each token."""
    texts = [row.text[:_SAMPLED_CHARACTERS] for row in training if row.carrier != "html"]
    tokenizer, english_tokenizer = work / "tokenizer.json", work / "english.json"
    if not (file := work / "tables.safetensors").exists():
        _log.info("pruning the multilingual vocabulary")
        size = max(_MIN_PIECES, round(vocabulary.PIECES * min(1, scale)))
        embeddings, meanings = vocabulary.prune_vocabulary(texts, size, tokenizer)
        parts = [vocabulary.principal_parts(each, _FEATURES) for each in (embeddings, meanings)]
        save_file({"embeddings": embeddings, "features": torch.cat(parts, 1)}, file)
    tables = load_file(file)
    if not (file := work / "similar.safetensors").exists():
        vocabulary.write_english_tokenizer(english_tokenizer)
        np.save(work / "foreignness.npy", vocabulary.foreignness(texts, tokenizer))
        words = Encoder(vocabulary.ENGLISH_BACKBONE, _ENGLISH_DEPTH).words.weight
        similar = {
            "english": vocabulary.similar_words(words, english_tokenizer),
            "multilingual": vocabulary.similar_words(tables["features"][:, _FEATURES:], tokenizer),
        }
        save_file(similar, file)
    return tables | load_file(file)
