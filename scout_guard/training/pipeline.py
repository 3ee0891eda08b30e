"""`scout-guard train`: from data files to a folder of models. Every step resumes."""

import hashlib
import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from scout_guard.detectors.shipped import MODEL_FILES, Models, checksum
from scout_guard.detectors.tagger import Calibration, Tagger
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import Row
from scout_guard.reading.tokens import Vocabulary
from scout_guard.routing.stores.bundled import BundledStore
from scout_guard.training.anchors import write_anchors
from scout_guard.training.export import exported_weights
from scout_guard.training.material import is_held_out, is_reliable, sort_material
from scout_guard.training.networks import Encoder, Sketch
from scout_guard.training.structure import train_structure
from scout_guard.training.taggers import (
    ENCODER,
    SKETCH,
    Course,
    benign_windows,
    hardest,
    narrowed,
    train_tagger,
)
from scout_guard.training.validation import (
    NON_LATIN_HANDICAP,
    Scores,
    operating_point,
    validation_rows,
)
from scout_guard.training.vocabulary import build_vocabulary, similar_tokens

_log = logging.getLogger(__name__)


def build_models(
    rows: Sequence[Row], out: Path, work: Path, scale: float = 1.0, start: Models | None = None
) -> None:
    """Train the default pool. `scale` multiplies the number of examples in each round.

    With `start`, its vocabulary and retrieval embedder are kept and its encoder is trained on.
    """
    anchors = {anchor.text for anchor in BundledStore.load().anchors()}
    rows = [row for row in rows if is_reliable(row) and row.text not in anchors]
    training = [row for row in rows if not is_held_out(row)]
    held_out = [row for row in rows if is_held_out(row)]
    material = sort_material(training)
    if not (material.documents and material.payloads and len({row.label for row in held_out}) > 1):
        raise ConfigurationError("training needs some hundreds of benign documents and attacks")
    _claim(work, rows, [scale, start and start.checksums])
    torch.manual_seed(0)
    torch.set_flush_denormal(True)

    encoder = _inherit(start.folder, work) if start else _begin(training, work)
    embeddings = encoder.words.weight.detach()
    course = Course(material, Vocabulary(work / "tokenizer.json"), similar_tokens(embeddings))
    sketch_recipe, encoder_recipe = (
        replace(recipe, examples_per_round=max(1, round(recipe.examples_per_round * scale)))
        for recipe in (SKETCH, ENCODER if start else replace(ENCODER, rounds=3 * ENCODER.rounds))
    )
    windows = benign_windows(material)
    sketch = train_tagger(Sketch(embeddings), sketch_recipe, course, windows, work / "sketch.onnx")
    suspects = narrowed(hardest(windows, sketch, 0.18), sketch, course.vocabulary)
    train_tagger(encoder, encoder_recipe, course, suspects, work / "encoder.onnx", screen=sketch)
    publish(work, validation_rows(held_out), out)


def _begin(training: Sequence[Row], work: Path) -> Encoder:
    """Build the vocabulary and the retrieval embedder, and start the encoder from the backbone."""
    if not (table := work / "embeddings.safetensors").exists():
        _log.info("extending the vocabulary")
        texts = [
            row.text[:1500]
            for row in training
            for _ in range(4 if row.source == "written_languages" else 1)
        ]
        save_file({"embeddings": build_vocabulary(texts, work / "tokenizer.json")}, table)
    embeddings = load_file(table)["embeddings"]
    if not (work / "structure.npz").exists():
        _log.info("training the retrieval embedder")
        train_structure(
            training, embeddings, Vocabulary(work / "tokenizer.json"), work / "structure.npz"
        )
    return Encoder(embeddings)


def _inherit(folder: Path, work: Path) -> Encoder:
    for name in ("tokenizer.json", "structure.npz"):
        shutil.copyfile(folder / name, work / name)
    return Encoder.restored(exported_weights(folder / "encoder.onnx"))


def publish(work: Path, validation: Sequence[Row], out: Path) -> None:
    """Calibrate the trained models, and write them with their manifest and fingerprints."""
    _log.info("calibrating on %d held-out rows", len(validation))
    vocabulary = Vocabulary(work / "tokenizer.json")
    unscaled = Calibration(non_latin=NON_LATIN_HANDICAP)
    sketch, encoder = (
        Tagger(work / f"{name}.onnx", vocabulary, unscaled) for name in ("sketch", "encoder")
    )
    scores = (Scores.of(tagger, validation) for tagger in (sketch, encoder.guided_by(sketch)))
    manifest = {
        **asdict(operating_point(*scores)),
        "sha256": {name: checksum(work / name) for name in MODEL_FILES},
    }
    out.mkdir(parents=True, exist_ok=True)
    for name in MODEL_FILES:
        shutil.copyfile(work / name, out / name)
    (out / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
    write_anchors(Models(out), BundledStore.load().anchors())


def _claim(work: Path, rows: Sequence[Row], options: object) -> None:
    """Refuse checkpoints from other data: resuming them would silently leave new rows out."""
    digest = hashlib.sha256(
        ascii([options, *((row.text, row.label) for row in rows)]).encode()
    ).hexdigest()
    work.mkdir(parents=True, exist_ok=True)
    stamp = work / "data.sha256"
    if stamp.exists() and stamp.read_text() != digest:
        raise ConfigurationError(
            f"{work} holds a run on other data; remove it or name another folder"
        )
    stamp.write_text(digest)
