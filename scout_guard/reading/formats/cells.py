"""A stretch of a document that a cut may change."""

from enum import Enum, auto
from typing import NamedTuple

from scout_guard.inputs import Span


class Role(Enum):
    TEXT = auto()
    ESCAPED = auto()
    """Text in which a backslash goes with the character after it."""
    BARE = auto()
    """A YAML value with no quotes, which may not start with a bracket."""
    FLOW = auto()
    """The same inside `[]` or `{}`, where it may hold no bracket at all."""
    NESTED = auto()
    """The same inside a JSON string, where it cannot be given quotes either."""
    KEY = auto()
    NAME = auto()
    """An identifier or a tag. It is replaced whole, by another name."""


class Cell(NamedTuple):
    start: int
    end: int
    role: Role = Role.TEXT


def trim(text: str, start: int, end: int) -> Span | None:
    """A span without the white space at its ends, if anything is left."""
    piece = text[start:end]
    return (end - len(piece.lstrip()), start + len(piece.rstrip())) if piece.strip() else None
