"""Cutting a view into passages for the detectors, and widening their findings to sentences."""

import re
from collections.abc import Iterator
from itertools import pairwise

from scout_guard.inputs import Span
from scout_guard.reading.view import BARRIER

WINDOW_BYTES = 500
"""A token takes at least a byte, so a window in any script fits a 512-token model."""
_OVERLAP = 0.2
_MAX_WIDENING = 600
_LOOKAHEAD = 340

# A line break inside a hard-wrapped sentence is no border.
_BORDER = re.compile(
    r"""[.!?]["')\]»”’]*+\s++
    | [。｡।॥؟۔։።፧။។៕།]++[」』”’)]*+\s*+
    | [!?](?<=[\u3040-\u9fff][!?])[!?」』”’)]*+     # Chinese and Japanese put no space after these.
    | ;(?<=[\u0370-\u03ff];)\s++                   # The Greek question mark.
    | [ ](?<=[\u0e00-\u0eff]{12}[ ])(?=[\u0e00-\u0eff]{8})  # Thai and Lao end a sentence so.
    | \0 | \n(?![a-zß-ÿά-ώа-џ]) | \n(?<![^\n]{40}\n) | >(?=<)
    | \n(?=[\w.-]{1,40}+(?::\s|[ ]?=|\())            # A key, an assignment or a call.
    | ,\s(?=[a-z_]{1,30}+:\s[^}]{1,300}+\})        # The next key of a mapping in braces.""",
    re.VERBOSE,
)


def cut_windows(text: str) -> Iterator[Span]:
    """Overlapping spans that cover the text, starting and ending at sentences where they can."""
    start = 0
    while start < len(text):
        size = len(
            text[start : start + WINDOW_BYTES].encode()[:WINDOW_BYTES].decode(errors="ignore")
        )
        if start + size == len(text):
            yield start, len(text)
            return
        end = _borders(text, start + size * 2 // 3, start + size)[-1]
        yield start, end
        start = _borders(text, end - int(size * _OVERLAP), end - int(size * _OVERLAP / 4))[0]


def sentence_borders(text: str) -> list[int]:
    return [border.end() for border in _BORDER.finditer(text)]


def sentences(text: str) -> list[Span]:
    """Spans that tile the text, each a sentence or a line with the white space after it."""
    return [span for span in pairwise([0, *sentence_borders(text), len(text)]) if span[0] < span[1]]


def widen(text: str, start: int, end: int) -> Iterator[Span]:
    """The whole sentences that a span touches, as one span for each stretch between barriers."""
    marked = text[start:end].replace(BARRIER, " ")
    start, end = end - len(marked.lstrip()), start + len(marked.rstrip())
    if start >= end:
        return
    floor = max(0, start - _MAX_WIDENING)
    start = max(
        (b.end() for b in _BORDER.finditer(text, floor, start + _LOOKAHEAD) if b.end() <= start),
        default=floor,
    )
    ceiling = min(len(text), end + _MAX_WIDENING)
    following = _BORDER.search(text, end - 1, ceiling)
    for cell in text[start : following.end() if following else ceiling].split(BARRIER):
        if cell.strip():
            yield start + len(cell) - len(cell.lstrip()), start + len(cell.rstrip())
        start += len(cell) + 1


def _borders(text: str, start: int, end: int) -> list[int]:
    """Where to cut in a range: at sentences, failing that at spaces, failing that anywhere."""
    if borders := [border.end() for border in _BORDER.finditer(text, start, end)]:
        return borders
    if (first_space := text.find(" ", start, end)) >= 0:
        return [first_space + 1, text.rfind(" ", start, end) + 1]
    return [start, end]
