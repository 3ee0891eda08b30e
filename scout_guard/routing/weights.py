"""The trained part of the embedded predictor, as a folder of models holds it."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from scout_guard.errors import ScanFailed

WEIGHTS = "predictor.json"

_Line = Annotated[tuple[FiniteFloat, ...], Field(min_length=6, max_length=6)]


class PredictorWeights(BaseModel):
    """Logistic regressions. No weight belongs to a detector, so they hold for a new one too."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    correctness: Annotated[tuple[FiniteFloat, ...], Field(min_length=8, max_length=8)]
    """On `EmbeddedPredictor.features`: that a detector will be right."""
    error: tuple[_Line, _Line] | None = None
    """On `error_features`: that a vote to pass, and a vote to flag, is wrong."""

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        file = folder / WEIGHTS
        try:
            return cls.model_validate_json(file.read_bytes()) if file.exists() else None
        except (OSError, ValueError) as error:
            raise ScanFailed(f"{file} is missing or damaged; install it again") from error

    def write(self, folder: Path) -> None:
        (folder / WEIGHTS).write_text(self.model_dump_json(indent=2) + "\n")
