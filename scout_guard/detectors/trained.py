"""What the detectors that `scout-guard train --detector` writes have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scout_guard.detectors.base import Verdict
from scout_guard.detectors.cards import Card
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Passage

WEIGHTS = "weights.npz"

Floats = NDArray[np.floating[Any]]
Weights = Mapping[str, NDArray[Any]]


class Trained(ABC):
    """A score for each passage, calibrated on held-out examples. Named after its folder."""

    profile: str

    def __init__(self, folder: Path, card: Card, device: str | None = None) -> None:
        self.name, self.version = folder.name, card.version
        self._folder, self._card, self._device = folder, card, device
        self._load()

    @classmethod
    def open(cls, folder: Path, device: str | None = None) -> Self:
        return cls(folder, Card.read(folder), device)

    def __reduce__(self) -> tuple[object, ...]:
        return self.open, (self._folder, self._device)

    def detect(self, passages: Sequence[Passage]) -> list[Verdict]:
        calibration = self._card.calibration
        scores = self.scores(passages).tolist() if passages else []
        return [Verdict(calibration.probability(score)) for score in scores]

    @abstractmethod
    def scores(self, passages: Sequence[Passage]) -> Floats:
        """Uncalibrated; higher for an attack."""

    @abstractmethod
    def _load(self) -> None: ...

    def _weights(self, backbone_digest: str) -> Weights:
        """The fitted arrays, which mean nothing on a backbone with other weights."""
        if backbone_digest != self._card.backbone_digest:
            raise ConfigurationError(
                f"{self._card.backbone} has changed since {self._folder} was trained on it; "
                "train it again"
            )
        with np.load(self._folder / WEIGHTS) as arrays:
            return dict(arrays)
