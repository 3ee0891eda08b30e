"""Turns the spec of a detector outside the default pool into that detector."""

import pkgutil
import re
from pathlib import Path

from scout_guard.detectors.base import Detector
from scout_guard.detectors.cards import CARD, Card, Kind
from scout_guard.detectors.trained import Trained
from scout_guard.errors import ConfigurationError, requires_extra

HUB_PREFIX = "hf:"

_IMPORT_PATH = re.compile(r"\w+(?:\.\w+)*:\w+(?:\.\w+)*")


def load_detector(spec: str, device: str | None = None) -> Detector:
    """Load a detector.

    Args:
        spec: A folder that `scout-guard train --detector` wrote; `hf:NAME` or `hf:NAME#LABEL` for
            a Hugging Face sequence classifier; or `package.module:name` for a detector of your
            own, its class, or a function that returns it.
        device: Where torch runs the first two. Default: CUDA if torch has it, or else the CPU.
    """
    if spec.startswith(HUB_PREFIX):
        with requires_extra("models"):
            from scout_guard.detectors.classifier import PublishedClassifier
        model, _, labels = spec.removeprefix(HUB_PREFIX).partition("#")
        return PublishedClassifier(model, labels.split(",") if labels else (), device)
    if (Path(spec) / CARD).is_file():
        folder = Path(spec).resolve()
        card = Card.read(folder)
        return class_of(card.kind)(folder, card, device)
    if _IMPORT_PATH.fullmatch(spec):
        return _imported(spec)
    raise ConfigurationError(
        f"unknown detector {spec!r}: give a shipped detector's name, a folder that "
        "`scout-guard train --detector` wrote, hf:NAME or package.module:name"
    )


def class_of(kind: Kind) -> type[Trained]:
    with requires_extra("models"):
        from scout_guard.detectors.alignment_probe import AlignmentProbe
        from scout_guard.detectors.attention_tracker import AttentionTracker
        from scout_guard.detectors.classifier import FineTunedClassifier
        from scout_guard.detectors.embedding import EmbeddingClassifier
        from scout_guard.detectors.hidden_probe import HiddenProbe
    classes: dict[Kind, type[Trained]] = {
        Kind.CLASSIFIER: FineTunedClassifier,
        Kind.ATTENTION_TRACKER: AttentionTracker,
        Kind.ALIGNMENT_PROBE: AlignmentProbe,
        Kind.HIDDEN_PROBE: HiddenProbe,
    }
    return classes.get(kind, EmbeddingClassifier)


def _imported(spec: str) -> Detector:
    try:
        found = pkgutil.resolve_name(spec)
        is_factory = isinstance(found, type) or (callable(found) and not hasattr(found, "detect"))
        detector: Detector = found() if is_factory else found
    except Exception as error:
        raise ConfigurationError(
            f"cannot load the detector {spec!r}: {type(error).__name__}: {error}"
        ) from error
    fields = (getattr(detector, field, None) for field in ("name", "version", "profile"))
    can_detect = callable(getattr(detector, "detect", None))
    if not (can_detect and all(isinstance(field, str) for field in fields)):
        raise ConfigurationError(
            f"{spec!r} is not a detector: it needs the strings name, version and profile, "
            "and detect(passages)"
        )
    return detector
