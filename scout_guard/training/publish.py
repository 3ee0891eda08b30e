"""Turns trained networks into a folder of models, with every number fitted on held-out rows."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from random import Random

from scout_guard.detectors.manifest import Calibration, Manifest, checksum
from scout_guard.detectors.shipped import Models
from scout_guard.evaluation.datasets import Row
from scout_guard.evaluation.replay import Replay
from scout_guard.inputs import CHANNELS
from scout_guard.routing.anchors import Anchor
from scout_guard.routing.weights import WEIGHTS
from scout_guard.runtime.threads import usable_processors
from scout_guard.training.anchors import write_anchors
from scout_guard.training.embedded_predictor import fit_predictor
from scout_guard.training.operating_point import fit_scaling, fit_thresholds
from scout_guard.training.sentence_rules import fit_cut_rule, fit_request_bar

MODEL_FILES = (
    *("sketch.onnx", "english.onnx", "multilingual.onnx", "structure.npz"),
    *("tokenizer.json", "english.json", "foreignness.npy"),
)

_SKIP_WHILE_FITTING = 0.004
"""Far below any bound that is fitted, so that it saves time and changes nothing."""
_SCALING_ROWS, _SCALING_ANCHORS, _THRESHOLD_ANCHORS = 1500, 100, 400

_log = logging.getLogger(__name__)


def publish(work: Path, rows: Sequence[Row], anchors: Sequence[Anchor], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / WEIGHTS).unlink(missing_ok=True)
    for name in MODEL_FILES:
        shutil.copyfile(work / name, out / name)
    random, workers = Random(0), usable_processors()
    rows, shuffled = random.sample(rows, len(rows)), random.sample(anchors, len(anchors))

    _log.info("calibrating on %d held-out rows", len(rows))
    models = _scaled(out, Calibration(), Calibration())
    raw = Replay.of_models(models, rows[:_SCALING_ROWS], shuffled[:_SCALING_ANCHORS], workers)
    models = _scaled(out, *fit_scaling(raw.run()))
    scaled = Replay.of_models(models, rows, shuffled[:_THRESHOLD_ANCHORS], workers)
    fit_thresholds(scaled, models).save(out)

    models = Models(out)
    rules = {
        "cut": fit_cut_rule(rows, models.guided_trunk),
        "request_from": fit_request_bar(rows, models.sketch_trunk),
    }
    models.manifest.model_copy(update=rules).save(out)

    _log.info("taking fingerprints on %d anchors", len(anchors))
    write_anchors(models := Models(out), anchors)
    _log.info("fitting the embedded predictor")
    fit_predictor(Replay.of_models(models, rows, workers=workers)).write(out)


def _scaled(folder: Path, sketch: Calibration, encoder: Calibration) -> Models:
    scales = {"sketch": sketch, "english": encoder, "multilingual": encoder}
    Manifest(
        calibration={name: dict.fromkeys(CHANNELS, scale) for name, scale in scales.items()},
        skip_below=_SKIP_WHILE_FITTING,
        sha256={name: checksum(folder / name) for name in MODEL_FILES},
    ).save(folder)
    return Models(folder)
