"""`manifest.json`: a models folder's checksums, and every number that was fitted to its models."""

import hashlib
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from scout_guard.inputs import CHANNELS, Channel

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Calibration:
    """Platt's scaling, from a score to the probability of an attack."""

    slope: float = 1.0
    intercept: float = 0.0

    def log_odds(self, score: float) -> float:
        return self.slope * score + self.intercept

    def probability(self, score: float) -> float:
        return 0.5 + 0.5 * math.tanh(self.log_odds(score) / 2)


@dataclass(frozen=True)
class CutRule:
    """Which sentences of a flagged passage are cut, besides those that score near its peak."""

    cut_from: float = -0.5
    fringe_from: float = -4.5
    """A long finding takes along the neighbours that score this much, such as its sign-off."""
    long_finding: int = 160
    """In characters."""


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1, 2] = 2
    calibration: dict[str, dict[Channel, Calibration]]
    """By network and channel. It puts each channel's threshold at even odds."""
    skip_below: float = 0.0
    """The encoders are skipped where the sketch's probability is below this."""
    allowance_slope: float = 0.6
    max_allowance: float = 1.8
    cut: CutRule = CutRule()
    request_from: float = 0.0
    """A sentence that scores this much on the request head is a request."""
    non_latin: dict[str, float] = {}
    """Format 1: what each network's logits lose in scripts other than Latin."""
    sha256: dict[str, str]

    def save(self, folder: Path) -> None:
        content = self.model_dump_json(indent=2, exclude={"non_latin"})
        (folder / MANIFEST).write_text(content + "\n")


def load_manifest(folder: Path) -> Manifest:
    content = json.loads((folder / MANIFEST).read_bytes())
    return Manifest.model_validate(content if "format" in content else _from_format_1(content))


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has one calibration for all channels, and today's defaults for the other numbers."""
    scales = content["calibration"]
    return content | {
        "format": 1,
        "non_latin": {name: scale.pop("non_latin") for name, scale in scales.items()},
        "calibration": {name: dict.fromkeys(CHANNELS, scale) for name, scale in scales.items()},
    }
