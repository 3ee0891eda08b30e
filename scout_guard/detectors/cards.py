"""The file that describes a folder that `scout-guard train --detector` wrote."""

import hashlib
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from scout_guard.detectors.manifest import Calibration, checksum
from scout_guard.errors import ConfigurationError

CARD = "detector.json"


class Kind(StrEnum):
    LOGISTIC = "embedding-logistic"
    SVM = "embedding-svm"
    BOOSTING = "embedding-boosting"
    FOREST = "embedding-forest"
    MLP = "embedding-mlp"
    KNN = "embedding-knn"
    CLASSIFIER = "classifier"
    ATTENTION_TRACKER = "attention-tracker"
    ALIGNMENT_PROBE = "alignment-probe"
    HIDDEN_PROBE = "hidden-probe"


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    kind: Kind
    backbone: str
    """A name on the Hugging Face Hub, or a folder."""
    backbone_digest: str
    sha256: dict[str, str]
    """Of each file that training wrote, by its path in the folder."""
    calibration: Calibration = Calibration()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Checks the files as well, so that a damaged one cannot score."""
        file = folder / CARD
        try:
            card = cls.model_validate_json(file.read_bytes())
            for name, expected in card.sha256.items():
                if checksum(file := folder / name) != expected:
                    raise ValueError(name)
        except (OSError, ValueError) as error:
            raise ConfigurationError(f"{file} is missing or damaged; train it again") from error
        return card

    def write(self, folder: Path) -> None:
        (folder / CARD).write_text(self.model_dump_json(indent=2) + "\n")

    @property
    def version(self) -> str:
        return short_digest(self.model_dump_json())


def short_digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
