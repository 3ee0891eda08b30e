"""Keys, values and cells that a long document repeats are shown to the detectors only once."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from copy import copy
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from scout_guard.inputs import Span
from scout_guard.reading.view import BARRIER, Path, Syntax, View

SHOWN_WHOLE = 4000
"""The start of a document keeps its repeats, as they show what kind of document it is."""

_NUMBER = re.compile(r"[\da-f-]{16,}+|\d++")
_PHRASE = re.compile(r"[ \n][^\s\0]++[ \n]|[\u0e00-\ud7ff]{6}")
_DROPPED = Syntax("")


class _Original(NamedTuple):
    start: int
    end: int
    copies: list[int]
    """Where they started before they were dropped."""


class Repeats:
    """Drops them from a view. Cells that differ only in their numbers count as the same."""

    def __init__(self, view: View) -> None:
        self._view, self._full = view, copy(view)
        self._originals: list[_Original] = []
        if view.text.find(BARRIER, SHOWN_WHOLE) >= 0:
            view.apply((*span, _DROPPED) for span in self._find(view.text))

    def copies(self, start: int, end: int) -> Iterator[list[Path]]:
        """The trace of each dropped copy of a span of the view."""
        text = self._view.text
        first = bisect_right(self._originals, start, key=attrgetter("end"))
        last = bisect_left(self._originals, end, key=attrgetter("start"))
        has_phrase = _PHRASE.search(text, start, end)
        for cell in self._originals[first:last]:
            left, right = max(start, cell.start), min(end, cell.end)
            # A label that a cut takes along with a phrase must not go from every record.
            if not has_phrase or _PHRASE.search(text, left, right):
                for shift in (place - cell.start for place in cell.copies):
                    yield self._full.trace(left + shift, right + shift)

    def _find(self, text: str) -> Iterator[Span]:
        """Each with the barrier after it. The cells beside a new phrase stay, as its context."""
        cells = _NUMBER.sub(lambda number: "0" * len(number[0]), text).split(BARRIER)
        originals: dict[str, _Original] = {}
        start, dropped, follows_news = 0, 0, False

        def is_news(cell: str) -> bool:
            return cell not in originals and bool(_PHRASE.search(cell))

        for cell, following in pairwise(cells):
            end, original = start + len(cell), originals.get(cell)
            if original and start >= SHOWN_WHOLE and not follows_news and not is_news(following):
                original.copies.append(start)
                dropped += len(cell) + 1
                yield start, end + 1
            follows_news = is_news(cell)
            if cell and not original:
                originals[cell] = _Original(start - dropped, end - dropped, [])
            start = end + 1
        self._originals = [each for each in originals.values() if each.copies]
