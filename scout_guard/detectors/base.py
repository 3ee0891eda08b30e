"""What a detector is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from scout_guard.reading import Passage, Span


@dataclass(frozen=True, slots=True)
class Verdict:
    """One detector's opinion of one passage."""

    probability: float
    """That the passage holds an injection."""
    spans: tuple[Span, ...] = ()
    """Where in the passage's text. Empty means all of it."""


class Detector(Protocol):
    """Anything that judges passages. It must be safe to call from several threads."""

    name: str
    """Unique in the pool."""
    version: str
    """Change it whenever the verdicts may change, so that the fingerprint is taken again."""
    profile: str
    """One sentence on how it works, for the LLM predictor."""

    def detect(self, passages: Sequence[Passage]) -> Sequence[Verdict | None]:
        """One verdict a passage, in order. None abstains."""
        ...
