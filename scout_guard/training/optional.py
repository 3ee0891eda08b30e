"""`scout-guard train --detector`: from data files to the folder of one optional detector."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from sklearn.linear_model import LogisticRegression

from scout_guard.detectors.backbones import Backbone, weights_digest
from scout_guard.detectors.cards import Card, Kind
from scout_guard.detectors.classifier import MODEL_FOLDER
from scout_guard.detectors.embedding import SentenceModel
from scout_guard.detectors.language_model import LanguageModel, Reading
from scout_guard.detectors.loading import class_of
from scout_guard.detectors.manifest import Calibration, checksum
from scout_guard.detectors.trained import WEIGHTS, Weights
from scout_guard.evaluation.datasets import Row
from scout_guard.training import probes
from scout_guard.training.finetune import fine_tune
from scout_guard.training.passages import LabelledPassages, draw_passages

T = TypeVar("T")

EXAMPLES = 4000

_PROBES: dict[Kind, Callable[[Sequence[Reading], LabelledPassages], Weights]] = {
    Kind.ALIGNMENT_PROBE: probes.fit_alignment_probe,
    Kind.HIDDEN_PROBE: probes.fit_hidden_probe,
}
_LOG_EVERY = 500

_log = logging.getLogger(__name__)


def build_detector(
    rows: Sequence[Row],
    kind: Kind,
    backbone: str,
    out: Path,
    scale: float = 1.0,
    device: str | None = None,
) -> None:
    """Train one detector. `scale` multiplies the number of examples."""
    fit_detector(*draw_passages(rows, round(EXAMPLES * scale)), kind, backbone, out, device)


def fit_detector(
    examples: LabelledPassages,
    held_out: LabelledPassages,
    kind: Kind,
    backbone: str,
    out: Path,
    device: str | None = None,
) -> None:
    """A frozen backbone reads each example once, however many detectors are fitted to it."""
    if Path(backbone).is_dir():
        backbone = str(Path(backbone).resolve())
    out = out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    _log.info("fitting %s on %d examples", kind, len(examples.passages))
    if kind is Kind.CLASSIFIER:
        fine_tune(backbone, examples, out / MODEL_FOLDER, device)
        digest, files = weights_digest(backbone), sorted((out / MODEL_FOLDER).iterdir())
    else:
        digest, weights = _fit_on_frozen(kind, backbone, examples, device)
        np.savez(out / WEIGHTS, allow_pickle=False, **weights)
        files = [out / WEIGHTS]
    checksums = {file.relative_to(out).as_posix(): checksum(file) for file in files}
    card = Card(kind=kind, backbone=backbone, backbone_digest=digest, sha256=checksums)

    _log.info("calibrating on %d held-out examples", len(held_out.passages))
    uncalibrated = class_of(kind)(out, card, device)
    scores = uncalibrated.scores(held_out.passages)
    card = card.model_copy(update={"calibration": _calibrate(scores, held_out)})
    card.write(out)  # Last, so that a run that was killed leaves nothing that loads.


def _fit_on_frozen(
    kind: Kind, backbone: str, examples: LabelledPassages, device: str | None
) -> tuple[str, Weights]:
    """The backbone's digest, and the arrays to store."""
    if kind is Kind.ATTENTION_TRACKER:
        language_model = LanguageModel.shared(backbone, device)
        return language_model.digest, probes.fit_attention_tracker(language_model, examples)
    if kind in _PROBES:
        language_model = LanguageModel.shared(backbone, device)
        return language_model.digest, _PROBES[kind](_read_all(language_model, examples), examples)
    model = SentenceModel.shared(backbone, device)
    embeddings = np.stack(_read_all(model, examples))
    return model.digest, {"embeddings": embeddings, "labels": examples.labels}


def _read_all(backbone: Backbone[T], examples: LabelledPassages) -> list[T]:
    results: list[T] = []
    for start in range(0, len(examples.passages), _LOG_EVERY):
        results += backbone.read(examples.passages[start : start + _LOG_EVERY])
        _log.info("read %d of %d examples", len(results), len(examples.passages))
    return results


def _calibrate(scores: np.ndarray, held_out: LabelledPassages) -> Calibration:
    """Platt's method at even odds, so that a detector that knows nothing says 0.5."""
    mean, spread = float(scores.mean()), float(scores.std()) or 1.0
    line = LogisticRegression(class_weight="balanced")
    line.fit((scores[:, None] - mean) / spread, held_out.labels)
    slope = float(line.coef_[0, 0]) / spread
    return Calibration(slope, float(line.intercept_[0]) - slope * mean)
