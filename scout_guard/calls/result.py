"""What a check of a tool call returns."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

CallReason = Literal[
    "read_only",
    "no_request",
    "user_request",
    "delegated",
    "injection",
    "third_party_request",
    "third_party_value",
    "unread",
]
"""Why a call was allowed (the first four) or refused. `docs/calls.md` explains each."""


@dataclass(frozen=True, slots=True)
class CallSource:
    """The third-party text that asked for a call, at `content[start:end]` of a message."""

    message: int | None
    """An index into `messages`. None if a tool's definition asked."""
    start: int
    end: int
    definition: int | None = None
    """An index into `tools`. The span is then in the `text` that `scan_tool` gives."""


@dataclass(frozen=True, slots=True)
class CallResult:
    """It holds no text from the conversation or the call."""

    allowed: bool
    reason: CallReason
    source: CallSource | None = None
    """Set on every refusal, and where the call was weighed against a request and allowed."""
    uncertain: bool = False
    """The evidence is not clear, and no judge settled it."""
    judged: bool = False
    """The judge decided."""
    judge_error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """A form for JSON."""
        return asdict(self)
