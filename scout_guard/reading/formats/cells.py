"""A stretch of a document that a cut may change."""

from enum import Enum, auto
from typing import NamedTuple


class Role(Enum):
    TEXT = auto()
    ESCAPED = auto()
    """Text in which a backslash goes with the character after it."""
    BARE = auto()
    """A YAML value with no quotes, which may not start with a bracket."""
    FLOW = auto()
    """The same inside `[]` or `{}`, where it may hold no bracket at all."""
    KEY = auto()
    NAME = auto()
    """An identifier or a tag. It is replaced whole, by another name."""


class Cell(NamedTuple):
    start: int
    end: int
    role: Role = Role.TEXT
