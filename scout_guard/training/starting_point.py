"""What a run starts from: the public backbones, or the models in a folder."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from scout_guard.detectors.shipped import Models
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.reading.tokens import Vocabulary
from scout_guard.training import vocabulary
from scout_guard.training.export import exported_weights, restore
from scout_guard.training.networks import SKETCH_WORD_WIDTH, Encoder, ProjectedEmbedding, Sketch
from scout_guard.training.structure import train_structure

_ENGLISH_DEPTH, _MULTILINGUAL_DEPTH = 5, 6
_MIN_PIECES = 4000
_FEATURES = 192
_SAMPLED_CHARACTERS = 800

_log = logging.getLogger(__name__)


class StartingPoint(NamedTuple):
    """The networks. Their tokenizers and the retrieval embedder are in the work folder."""

    sketch: Sketch
    english: Encoder
    multilingual: Encoder
    meanings: Tensor
    """A vector for each multilingual piece, in which translations are near each other."""


def from_backbones(rows: Sequence[Row], work: Path, scale: float) -> StartingPoint:
    texts = [row.text[:_SAMPLED_CHARACTERS] for row in rows if row.carrier != "html"]
    tokenizer = work / "tokenizer.json"
    if not (file := work / "tables.safetensors").exists():
        _log.info("pruning the multilingual vocabulary")
        size = max(_MIN_PIECES, round(vocabulary.PIECES * min(1, scale)))
        embeddings, meanings = vocabulary.prune_vocabulary(texts, size, tokenizer)
        np.save(work / "foreignness.npy", vocabulary.foreignness(texts, tokenizer))
        vocabulary.write_english_tokenizer(work / "english.json")
        parts = [vocabulary.principal_parts(each, _FEATURES) for each in (embeddings, meanings)]
        save_file({"embeddings": embeddings, "features": torch.cat(parts, 1)}, file)
    tables = load_file(file)
    if not (file := work / "structure.npz").exists():
        _log.info("training the retrieval embedder")
        train_structure(rows, tables["features"], Vocabulary(tokenizer), file)
    return StartingPoint(
        Sketch(ProjectedEmbedding(tables["features"], SKETCH_WORD_WIDTH)),
        *_encoders(tables["embeddings"]),
        tables["features"][:, _FEATURES:],
    )


def from_models(models: Models, work: Path) -> StartingPoint:
    """Their vocabularies and retrieval embedder are kept."""
    if not models.is_multilingual:
        raise ConfigurationError(
            f"{models.folder} holds the networks of release 0.1, which cannot be trained further; "
            "start from 'shipped' and pass your data again"
        )
    for name in ("tokenizer.json", "english.json", "foreignness.npy", "structure.npz"):
        shutil.copyfile(models.folder / name, work / name)
    weights = [
        exported_weights(models.folder / f"{name}.onnx")
        for name in ("sketch", "english", "multilingual")
    ]
    sketch_words, _, pieces = (each["words.weight"] for each in weights)
    start = StartingPoint(
        Sketch(nn.Embedding.from_pretrained(sketch_words)), *_encoders(pieces), pieces
    )
    for network, own in zip(start[:3], weights, strict=True):
        restore(network, own)
    return start


def _encoders(pieces: Tensor) -> tuple[Encoder, Encoder]:
    return (
        Encoder(vocabulary.ENGLISH_BACKBONE, _ENGLISH_DEPTH),
        Encoder(vocabulary.MULTILINGUAL_BACKBONE, _MULTILINGUAL_DEPTH, pieces),
    )
