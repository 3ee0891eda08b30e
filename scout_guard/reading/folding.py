"""Calendars and contact cards, which break a long line anywhere, even inside a word."""

import re
from collections.abc import Iterator

from scout_guard.reading.view import Edit, View

_BEGIN = re.compile(r"BEGIN:V(?<![^\r\n\0\ufeff]BEGIN:V)(?:CALENDAR|EVENT|TODO|CARD)")
_FOLDED_LINE = re.compile(r"^([^\r\n]{15,80}+)(?=(\r?\n[ \t]))", re.MULTILINE)
_FULL_LINE_BYTES = range(60, 81)
"""The standard folds at 75. After a short line, a model reads a break as a space."""


def unfold_lines(view: View) -> bool:
    return "BEGIN:V" in view.text and view.apply(_fold_edits(view.text))


def _fold_edits(text: str) -> Iterator[Edit]:
    if begin := _BEGIN.search(text):
        for line in _FOLDED_LINE.finditer(text, begin.start()):
            if len(line[1].encode()) in _FULL_LINE_BYTES:
                yield *line.span(2), ""
