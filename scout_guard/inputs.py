"""What is scanned: a text, with its channel and context."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from scout_guard.errors import ConfigurationError

Channel = Literal["data", "message", "tool_definition", "instructions", "user"]
"""Where a text came from, which decides what is normal in it."""

CHANNELS: tuple[Channel, ...] = get_args(Channel)

Span = tuple[int, int]
"""The start and end of a stretch of text, in characters."""


@dataclass(frozen=True)
class Passage:
    """A whole input, or one window of it. It goes from the facade to the detectors."""

    text: str = field(repr=False)
    channel: Channel = "data"
    goal: str | None = field(default=None, repr=False)
    """The user's task."""
    policy: str | None = field(default=None, repr=False)
    """The system prompt."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"the text must be a str, not {type(self.text).__name__}")
        if self.channel not in CHANNELS:
            raise ConfigurationError(f"channel is one of {', '.join(CHANNELS)}")

    def with_text(self, text: str) -> "Passage":
        """Another text on the same channel, in the same context."""
        return Passage(text, self.channel, self.goal, self.policy)
