"""The models in the wheel, or a folder that `scout-guard train` wrote."""

import hashlib
import json
from functools import cache
from pathlib import Path

from scout_guard.detectors.base import Detector
from scout_guard.detectors.rules import Rules
from scout_guard.detectors.tagger import Calibration, Tagger
from scout_guard.errors import ScanFailed
from scout_guard.reading.tokens import Vocabulary

DATA = Path(__file__).parent.parent / "data"
MODEL_FILES = ("tokenizer.json", "sketch.onnx", "encoder.onnx", "structure.npz")
SKETCH, ENCODER = "sketch", "encoder"

_PROFILES = {
    SKETCH: "A tiny convolutional tagger of injected tokens; fast, and weak where context matters.",
    ENCODER: "A fine-tuned MiniLM that tags injected tokens in context; best in English.",
}


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Models:
    """The default pool, checked against its manifest so that a damaged file cannot score."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        file = folder / "manifest.json"
        try:
            manifest = json.loads(file.read_bytes())
            self.checksums: dict[str, str] = manifest["sha256"]
            self.skip_below: float = manifest["skip_below"]
            calibrations = {
                name: Calibration(**manifest["calibration"][name]) for name in _PROFILES
            }
            for name in MODEL_FILES:
                if checksum(file := folder / name) != self.checksums[name]:
                    raise ValueError(name)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise ScanFailed(f"{file} is missing or damaged; install it again") from error
        self.vocabulary = Vocabulary(folder / "tokenizer.json")
        taggers = {
            name: Tagger(
                folder / f"{name}.onnx",
                self.vocabulary,
                calibration,
                version=f"{self.checksums[f'{name}.onnx'][:12]}{calibration.intercept:+.3f}",
                profile=_PROFILES[name],
            )
            for name, calibration in calibrations.items()
        }
        self.detectors: dict[str, Detector] = {Rules.name: Rules(), **taggers}
        self.default_pool = tuple(self.detectors)
        self.screen = SKETCH
        """The cheap detector whose low score lets costly ones be skipped."""
        self.guided: dict[str, Detector] = {ENCODER: taggers[ENCODER].guided_by(taggers[SKETCH])}
        """Variants that read only the stretch of a passage that the screen suspects."""
        self.allowance_slope, self.max_allowance = 0.6, 1.8
        """Log-odds taken off a vote for each log of an input's windows, and the most taken."""
        self.is_multilingual = False
        """Whether the detectors read every script. If not, other scripts call for the judge."""


@cache
def load_models(folder: Path = DATA) -> Models:
    """Loaded once a process, and shared by every guard."""
    return Models(folder)
