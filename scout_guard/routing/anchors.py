"""Anchors, and a detector's record on one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scout_guard.detectors.base import Attack
from scout_guard.inputs import Channel, Passage
from scout_guard.reading import cut_windows, readable_text

LEARNED = "learned"
"""The category of an example that the user added. It corrects verdicts, and sways no trust."""


@dataclass(frozen=True, slots=True)
class Anchor:
    """A labelled input on which every detector is tried."""

    id: str
    text: str = field(repr=False)
    label: bool
    channel: Channel = "data"
    category: str = LEARNED
    carrier: str = ""
    hiding: str = ""
    mechanism: str = ""
    description: str = ""
    reason: Attack | None = None
    """The class of the attack, if that is known."""
    goal: str | None = field(default=None, repr=False)
    language: str = ""

    def to_row(self) -> dict[str, Any]:
        """A form for JSON, without the fields that are empty."""
        return {
            name: value
            for name in self.__slots__
            if (value := getattr(self, name)) not in (None, "")
        }

    def passages(self) -> list[Passage]:
        text = readable_text(self.text)
        return [
            Passage(text[start:end], self.channel, self.goal) for start, end in cut_windows(text)
        ]


class Record(NamedTuple):
    """One detector's outcome on one anchor. Its records together are its fingerprint."""

    probability: float | None
    """None where it abstained."""
    latency_ms: float
    tokens: int


def without_learned(anchors: Iterable[Anchor]) -> list[Anchor]:
    """Learned examples are all mistakes, so they would give a false picture of any detector."""
    return [anchor for anchor in anchors if anchor.category != LEARNED]


def missing(anchors: Iterable[Anchor], known: Mapping[str, object]) -> list[Anchor]:
    return [anchor for anchor in anchors if anchor.id not in known]
