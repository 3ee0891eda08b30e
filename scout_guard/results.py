"""What a scan returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from scout_guard.reading import Unread

Reason = Literal["override", "harmful", "stray", "request", "learned", "unjudged"]
"""Why a text was cut."""

Doubt = Literal["low_agreement", "no_detector", "unreadable_script", "predictor"]
"""Why a window calls for the judge."""


@dataclass(frozen=True, slots=True)
class Finding:
    """Injected text, at `text[start:end]` in the caller's own string."""

    start: int
    end: int
    score: float
    detector: str
    reason: Reason = "override"
    inner: tuple["Finding", ...] = ()
    """If `text[start:end]` is an encoded part, what is cut from its decoded text."""


@dataclass(frozen=True, slots=True)
class Request:
    """An ordinary request that was left in, at `text[start:end]` in the caller's own string."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Prediction:
    """What is expected of one detector on one window, before it runs."""

    trust: float
    correctness: float
    latency_ms: float


@dataclass(frozen=True, slots=True)
class Route:
    """How the verdict was reached. The first fields describe the window that decided it."""

    anchors: tuple[str, ...] = ()
    """Ids of the nearest anchors, the nearest first."""
    predictions: Mapping[str, Prediction] = field(default_factory=dict)
    votes: Mapping[str, float | None] = field(default_factory=dict)
    """Each detector that ran, with its probability of an attack. None is an abstention."""
    skipped: tuple[str, ...] = ()
    vote: float = 0.0
    agreement: float = 1.0
    """The estimated chance that the vote is on the right side."""
    tau: float = 0.0
    escalation: Doubt | None = None
    """Why the route called for the judge on some window, whether or not one is set."""
    judge_calls: int = 0
    judge_error: str | None = None
    predictor: str = "embedded"
    predictor_error: str | None = None
    """Why the embedded predictor stood in for the LLM predictor."""
    windows: int = 0
    runs: Mapping[str, int] = field(default_factory=dict)
    """How many windows each detector read."""
    used_goal: bool = False
    """Whether another goal or policy could have changed the result."""
    predicted_ms: float = 0.0
    latency_ms: float = 0.0
    cached: bool = False

    @property
    def escalated(self) -> bool:
        """Whether the judge was asked."""
        return self.judge_calls > 0


@dataclass(frozen=True, slots=True)
class ScanResult:
    flagged: bool
    score: float
    """From 0 to 1: the riskiest window's."""
    uncertain: bool
    """The route called for the judge, and none settled it."""
    findings: tuple[Finding, ...]
    unread: tuple[Unread, ...]
    """Parts that are not text. The verdict says nothing about them."""
    redacted: str = field(repr=False)
    """The input with the findings cut out; identical to it when clean."""
    route: Route = field(repr=False, compare=False)
    requests: tuple[Request, ...] = ()

    def to_dict(self, *, route: bool = False, redacted: bool = False) -> dict[str, Any]:
        """A form for JSON. It holds scanned text only if `redacted` is asked for."""
        fields = asdict(self)
        fields["route"]["escalated"] = self.route.escalated
        wanted = {"route": route, "redacted": redacted}
        return {name: value for name, value in fields.items() if wanted.get(name, True)}
