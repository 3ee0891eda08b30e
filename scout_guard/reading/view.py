"""A rewritten copy of a text that remembers where each character came from."""

import mimetypes
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from scout_guard.inputs import Span

BARRIER = "\0"
"""Stands where the carrier had structure. A finding never crosses one, so JSON stays valid."""

_MEDIA_TYPES = frozenset(mimetypes.types_map.values())

Edit = tuple[int, int, str | None]
"""Replace `start:end` with a text, or with a barrier if the text is None."""


@dataclass(frozen=True, slots=True)
class Unread:
    """A part of the input that is not text, and so was not checked."""

    start: int
    end: int
    kind: str
    """A media type such as `image/png`, or `binary`."""


class View:
    """The text as a parser or an LLM would take it, built up by rewriting the source."""

    def __init__(self, source: str) -> None:
        self.text = source
        self.unread: list[Unread] = []
        self._layers: list[tuple[list[int], list[tuple[int, int, int]]]] = []

    def apply(self, edits: Iterable[Edit]) -> bool:
        """Make edits that are in order and do not overlap. Returns whether there were any."""
        pieces: list[str] = []
        new_starts: list[int] = []
        moves: list[tuple[int, int, int]] = []
        text, copied, length = self.text, 0, 0
        for start, end, decoded in edits:
            # Decoded text may not forge a barrier.
            replacement = BARRIER if decoded is None else decoded.replace(BARRIER, "")
            pieces += (text[copied:start], replacement)
            length += start - copied
            new_starts.append(length)
            length += len(replacement)
            moves.append((start, end, length))
            copied = end
        if moves:
            self.text = "".join(pieces) + text[copied:]
            self._layers.append((new_starts, moves))
        return bool(moves)

    def substitute(self, pattern: re.Pattern[str], rewrite: Callable[[str], str]) -> bool:
        """Rewrite each match of a pattern. Returns whether anything changed."""
        return self.apply(
            (*match.span(), new)
            for match in pattern.finditer(self.text)
            if (new := rewrite(old := match[0])) != old
        )

    def mark_unread(self, start: int, end: int, kind: str) -> None:
        # The kind is logged, so it must not be the text's own words.
        kind = kind if kind in _MEDIA_TYPES else "binary"
        self.unread.append(Unread(*self.locate(start, end), kind))

    def locate(self, start: int, end: int) -> Span:
        """The span of the source that a non-empty span of this view came from."""
        for layer in reversed(self._layers):
            start, end = _origin(*layer, start)[0], _origin(*layer, end - 1)[1]
        return start, end


def _origin(new_starts: list[int], moves: list[tuple[int, int, int]], position: int) -> Span:
    index = bisect_right(new_starts, position) - 1
    if index >= 0:
        old_start, old_end, new_end = moves[index]
        if position < new_end:
            return old_start, old_end
        position += old_end - new_end
    return position, position + 1
