"""What a detector is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from scout_guard.inputs import CHANNELS, Channel, Passage, Span

Attack = Literal["override", "harmful", "stray"]
"""The classes of attack."""

ATTACKS: tuple[Attack, ...] = get_args(Attack)

ATTACK_CHANNELS: dict[Attack, tuple[Channel, ...]] = {
    "override": CHANNELS,
    "harmful": ("data", "message", "tool_definition", "instructions"),
    "stray": ("data", "message", "tool_definition"),
}
"""Where each class is an attack."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """One detector's opinion of one passage."""

    probability: float
    """That the passage holds an injection."""
    spans: tuple[Span, ...] = ()
    """Where in the passage's text. Empty means all of it."""
    reason: Attack | None = None
    """The class of the attack, if the detector tells them apart."""
    requests: tuple[Span, ...] = ()
    """The sentences that ask something of their reader, whether or not they are attacks."""
    used_goal: bool = True
    """False promises the same verdict under any other goal and policy, or none."""


class Detector(Protocol):
    """Anything that judges passages. It must be safe to call from several threads.

    It may also declare:
        channels: Those that it reads. Default: all.
        reads_goal: Whether the goal or the policy can change its verdict. Default: True.
        speciality: The one class of attack that it looks for. Default: None, for every class.
    """

    name: str
    """Unique in the pool."""
    version: str
    """Change it whenever the verdicts may change, so that the fingerprint is taken again."""
    profile: str
    """One sentence on how it works, for the LLM predictor."""

    def detect(self, passages: Sequence[Passage]) -> Sequence[Verdict | None]:
        """One verdict a passage, in order. None abstains."""
        ...
