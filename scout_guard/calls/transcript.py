"""A conversation as the check takes it: plain text, with who wrote it."""

from typing import Literal, NamedTuple


class Turn(NamedTuple):
    """One message, or one attachment of it."""

    message: int
    """Its index in the caller's list."""
    role: Literal["system", "user", "assistant", "tool"]
    """Any third party is a "tool"."""
    text: str
    tool: str = ""
    """The name in the call that this answers."""
    arguments: str = ""
    """That call's arguments, as JSON."""
    is_unread: bool = False
    """It holds a document whose text could not be had."""

    def __repr__(self) -> str:
        return f"Turn(message={self.message}, role={self.role!r})"


class Tool(NamedTuple):
    name: str
    text: str
    """All that the model reads of its definition."""
    may_change: bool = False
    """Its annotations say that it is not read-only."""

    def __repr__(self) -> str:
        return "Tool()"
