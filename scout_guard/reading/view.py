"""A rewritten copy of a text that remembers where each character came from."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from scout_guard.errors import InputTooLarge
from scout_guard.inputs import Span
from scout_guard.reading.documents import Extraction

BARRIER = "\0"
"""Stands where the carrier had structure. A finding never crosses one, so JSON stays valid."""

MAX_GROWTH = 4
"""How many times longer than the source its decoded text may be."""
_ALLOWANCE = 10_000
_MAX_EXTRACTED = 10_000_000


class Syntax(str):
    """What stands in the view for a piece of the carrier's syntax, which a cut leaves in place."""


WALL = Syntax("\0\x1f\0")
"""A barrier that no sentence runs through, as between a key and its value. Only while reading."""

UNSAFE = re.compile(r"[\0\x1f\ud800-\udfff]+")
"""What would pass for a barrier, and surrogates, which cannot be encoded."""

Path = tuple[Span, ...]
"""A span of the source and, if that is an encoded part, a span of its text, and so on inwards."""


@dataclass(frozen=True, slots=True)
class Unread:
    """A part of the input that is not text, and so was not checked."""

    start: int
    end: int
    kind: str
    """A media type such as `image/png`, or `binary`."""
    is_document: bool = False
    """A document that could not be read, as opposed to an image, a sound, a font or a key."""


@dataclass(eq=False, slots=True)
class Part:
    """Text that was decoded as a whole, and so must be encoded again after a cut."""

    text: str = field(repr=False)
    encode: Callable[[str], str]
    label: tuple[int, int, str] | None = None
    """An edit that goes with encoding it again, such as a new media type."""
    is_extracted: bool = False
    """It comes out of a compressed document, so it may be far longer than its source."""
    document: Extraction | None = None
    """The sections that its text starts with, if it is a file."""
    path: Path = ()

    def __post_init__(self) -> None:
        self.text = without_unsafe(self.text)


Edit = tuple[int, int, str | Part | None]
"""Replace `start:end` with a text, or with a barrier if the text is None."""


@dataclass(slots=True)
class _Layer:
    """One round of edits. Each move is an old start, an old end and a new end."""

    new_starts: list[int]
    moves: list[tuple[int, int, int]]
    stops: dict[int, Part | None]
    """By index, the moves that a cut may not simply pass over: encoded parts, and syntax."""

    def origin(self, start: int, end: int) -> Span:
        return self._origin(start)[0], self._origin(end - 1)[1]

    def _origin(self, position: int) -> Span:
        index = bisect_right(self.new_starts, position) - 1
        if index >= 0:
            old_start, old_end, new_end = self.moves[index]
            if position < new_end:
                return old_start, old_end
            position += old_end - new_end
        return position, position + 1

    def stops_in(self, start: int, end: int) -> Iterator[tuple[int, int, Part | None]]:
        for index in range(max(0, bisect_right(self.new_starts, start) - 1), len(self.moves)):
            if self.new_starts[index] >= end:
                return
            if index in self.stops and self.moves[index][2] > start:
                yield self.new_starts[index], self.moves[index][2], self.stops[index]


class View:
    """The text as a parser or an LLM would take it, built up by rewriting the source."""

    def __init__(self, source: str, *, is_bounded: bool = False) -> None:
        self.source = self.text = source
        self.unread: list[Unread] = []
        self.parts: dict[Path, Part] = {}
        self._layers: tuple[_Layer, ...] = ()
        self._extracted = 0
        self._limit = MAX_GROWTH * len(source) + _ALLOWANCE if is_bounded else math.inf

    def apply(self, edits: Iterable[Edit]) -> bool:
        """Make edits that are in order and do not overlap. Returns whether there were any."""
        new_starts: list[int] = []
        moves: list[tuple[int, int, int]] = []
        stops: dict[int, Part | None] = {}
        pieces: list[str] = []
        text, copied, length = self.text, 0, 0
        for start, end, new in edits:
            if new is None or isinstance(new, Syntax):
                stops[len(moves)] = None
                replacement: str = BARRIER if new is None else new
            elif isinstance(new, Part):
                stops[len(moves)] = self._register(new, start, end)
                replacement = new.text
            else:
                replacement = new if new.isprintable() else without_unsafe(new)
            pieces += (text[copied:start], replacement)
            length += start - copied
            new_starts.append(length)
            length += len(replacement)
            moves.append((start, end, length))
            copied = end
            if length > self._limit:
                raise InputTooLarge(f"the text decodes to more than {MAX_GROWTH} times its size")
        if moves:
            self.text = "".join(pieces) + text[copied:]
            self._layers += (_Layer(new_starts, moves, stops),)
        return bool(moves)

    def substitute(self, pattern: re.Pattern[str], rewrite: Callable[[str], str]) -> bool:
        """Rewrite each match of a pattern. Returns whether anything changed."""
        return self.apply(
            (*match.span(), new)
            for match in pattern.finditer(self.text)
            if (new := rewrite(old := match[0])) != old
        )

    def mark_unread(self, start: int, end: int, kind: str, is_document: bool) -> None:
        self.unread.append(Unread(*self.locate(start, end), kind, is_document))

    def locate(self, start: int, end: int) -> Span:
        """The span of the source that a non-empty span of this view came from."""
        for layer in reversed(self._layers):
            start, end = layer.origin(start, end)
        return start, end

    def trace(self, start: int, end: int) -> list[Path]:
        """Where the text of a span came from, piece by piece, without the syntax in between."""
        paths: list[Path] = []
        spans = [whole := (start, end)]
        for layer in reversed(self._layers):
            plain = []
            for start, end in spans:
                for stop_start, stop_end, part in layer.stops_in(start, end):
                    plain.append((start, stop_start))
                    if part and part.text:
                        inner = max(start, stop_start) - stop_start, min(end, stop_end) - stop_start
                        paths.append((*part.path, inner))
                    start = stop_end
                plain.append((start, end))
            spans = [layer.origin(start, end) for start, end in plain if start < end]
        return sorted([*paths, *((span,) for span in spans)]) or [(self.locate(*whole),)]

    def _register(self, part: Part, start: int, end: int) -> Part:
        part.path = self._path(start, end)
        if part.label:
            *container, span = self._path(*part.label[:2])
            part.label = (*span, part.label[2]) if tuple(container) == part.path[:-1] else None
        self.parts[part.path] = part
        if part.is_extracted:
            self._extracted += len(part.text)
            self._limit += 2 * len(part.text)
        if self._extracted > _MAX_EXTRACTED:
            raise InputTooLarge(f"its documents hold more than {_MAX_EXTRACTED:,} characters")
        return part

    def _path(self, start: int, end: int) -> Path:
        """A span's place in the innermost part that holds all of it."""
        for layer in reversed(self._layers):
            for part_start, part_end, part in layer.stops_in(start, start + 1):
                if part and end <= part_end:
                    return *part.path, (start - part_start, end - part_start)
            start, end = layer.origin(start, end)
        return ((start, end),)


def without_unsafe(decoded: str) -> str:
    return UNSAFE.sub("", decoded)
