"""What the service takes on."""

from dataclasses import dataclass

SMALL_BYTES = 64_000
"""A body up to this size never waits for large ones, and is not turned away for their sake."""


@dataclass(frozen=True, slots=True)
class Limits:
    body_bytes: int = 16_000_000
    body_seconds: float = 30
    """How long a body may take to arrive: a stalled upload holds a place in the queue."""
    batch: int = 256
    """Texts or tools in one request."""
    queue: int = 64
    """Requests that may wait, beside those being scanned."""
    queue_bytes: int = 64_000_000
    """Of all the large bodies held at once. One body is let in even if it is larger."""
