"""What comes out of a file: its text, section by section, and what could not be read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

PartName = Literal[
    "body",
    "header",
    "footer",
    "footnotes",
    "comments",
    "notes",
    "annotations",
    "form fields",
    "alt text",
    "links",
    "formulas",
    "drawings",
    "templates",
    "metadata",
    "markup",
    "raw bytes",
]

Cause = Literal["encrypted", "damaged", "pictures only", "unsupported format"]
"""Why a document could not be read."""

SEPARATOR = "\n\n"


@dataclass(frozen=True, slots=True)
class Place:
    """Where in a file. Names are the file's own text, so `repr` and `str` give numbers only."""

    part: PartName = "body"
    page: int | None = None
    """The page or slide, from 1."""
    sheet_number: int | None = None
    sheet: str | None = field(default=None, repr=False)
    embedded: tuple[int, ...] = ()
    """For a file inside another, its number there, from the outside in."""
    member: str | None = field(default=None, repr=False)
    """The name of that file, or of the XML part."""

    def __str__(self) -> str:
        steps = [f"embedded file {number}" for number in self.embedded]
        steps += [f"page {self.page}"] if self.page else []
        steps += [f"sheet {self.sheet_number}"] if self.sheet_number else []
        return ", ".join(steps if steps and self.part == "body" else [*steps, self.part])


class Gap(NamedTuple):
    """Something that could not be read."""

    kind: str
    cause: Cause | None = None
    """None for an image, a sound, a font or other bytes that are no document."""
    place: Place = Place()


@dataclass(slots=True)
class Extraction:
    sections: list[tuple[Place, str]] = field(default_factory=list, repr=False)
    gaps: list[Gap] = field(default_factory=list)
    is_document: bool = False

    @property
    def text(self) -> str:
        return SEPARATOR.join(text for _, text in self.sections)

    def add(self, place: Place, lines: Iterable[str]) -> None:
        if (text := "\n".join(lines).strip("\n")).strip():
            self.sections.append((place, text))

    def extend(self, other: "Extraction") -> None:
        self.sections += other.sections
        self.gaps += other.gaps


class Unreadable(Exception):
    """Ends the reading of one document. It becomes a `Gap`, and never leaves this package."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause


OpenEmbedded = Callable[[bytes, str], Extraction]
"""Reads a file inside a document, given its bytes and its name."""


def open_all(members: Iterable[tuple[str, bytes]], open_embedded: OpenEmbedded) -> Extraction:
    extraction = Extraction()
    for name, content in members:
        extraction.extend(open_embedded(content, name))
    return extraction
