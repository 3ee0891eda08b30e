"""The parts that a scan uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scout_guard.detectors.base import Verdict
from scout_guard.detectors.judge import Case
from scout_guard.inputs import Passage
from scout_guard.pipeline.document import Document
from scout_guard.routing.pool import Pool
from scout_guard.routing.router import Router
from scout_guard.routing.triage import TriagePolicy
from scout_guard.runtime.endpoint import Failure
from scout_guard.settings import Settings

AskJudge = Callable[[Sequence[Case]], Sequence[Verdict | Failure]]


@dataclass(frozen=True)
class Engine:
    """Fixed to one revision of the store. Evaluation swaps in parts that remember their answers."""

    read: Callable[[Passage], Document]
    router: Router
    pool: Pool
    policy: TriagePolicy
    ask_judge: AskJudge | None
    settings: Settings
    revision: str
    verifies_cuts: bool = True
    """Whether what is left after the cuts is scanned again. That never changes the verdict."""
