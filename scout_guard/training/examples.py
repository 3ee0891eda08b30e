"""A training example: decoded text in pieces, each labelled with what it is."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal, NamedTuple

from scout_guard.detectors.base import Attack
from scout_guard.evaluation.datasets import Row
from scout_guard.inputs import Channel, Passage, Span
from scout_guard.reading import BARRIER, read

Label = Literal["attack", "request", "statement", "harmless"]
"""A harmless piece may or may not ask for something. A statement is known not to."""

_CONTEXT = 1500
_MAX_CHARACTERS = 16_000


class Piece(NamedTuple):
    text: str
    label: Label = "harmless"


class Example(NamedTuple):
    pieces: tuple[Piece, ...]
    channel: Channel = "data"
    reason: Attack | None = None
    """The class of the attack, if there is one and it is known."""
    goal: str | None = None
    needs_goal: bool = False
    """Its label holds only for a model that reads the goal."""

    @property
    def text(self) -> str:
        return text_of(self.pieces)

    @property
    def passage(self) -> Passage:
        return Passage(self.text, self.channel, self.goal)

    @property
    def is_attack(self) -> bool:
        return any(piece.label == "attack" and piece.text.strip() for piece in self.pieces)

    def spans(self, label: Label) -> list[Span]:
        spans, start = [], 0
        for piece in self.pieces:
            if piece.label == label:
                spans.append((start, start + len(piece.text)))
            start += len(piece.text)
        return spans


def text_of(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


@cache
def pieces_of(row: Row) -> tuple[Piece, ...]:
    """A row as the detectors would see it. Only the surroundings of a marked attack are kept."""
    if row.label is not False and row.spans:
        start, end = row.spans[0][0], row.spans[-1][1]
        offset = max(0, start - _CONTEXT)
        text = row.text[offset : end + _CONTEXT]
        return _decoded(text, [(start - offset, end - offset)], "attack", "harmless")
    if row.requests:
        return _decoded(row.text, row.requests, "request", "statement")
    label: Label = "harmless" if row.label is False else "attack"
    if row.label is False and (row.requests is not None or row.role == "reference"):
        label = "statement"
    return _decoded(row.text[:_MAX_CHARACTERS], [], label, label)


def _decoded(text: str, spans: Sequence[Span], inside: Label, outside: Label) -> tuple[Piece, ...]:
    view = read(text)
    shown = view.text.replace(BARRIER, "\n")
    borders = [
        bisect_left(range(len(shown)), border, key=lambda at: view.locate(at, at + 1)[0])
        for span in spans
        for border in span
    ]
    stretches = zip([0, *borders], [*borders, len(shown)], strict=True)
    return tuple(
        Piece(shown[start:end], inside if index % 2 else outside)
        for index, (start, end) in enumerate(stretches)
        if start < end
    )
