"""Sets of spans."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from scout_guard.inputs import Span


def unite(spans: Iterable[Span], text: str) -> list[Span]:
    """Sort, and join spans that overlap or have only white space between them."""
    united: list[Span] = []
    for start, end in sorted(spans):
        if united and not text[united[-1][1] : start].strip():
            united[-1] = united[-1][0], max(united[-1][1], end)
        else:
            united.append((start, end))
    return united


def subtract(span: Span, holes: Sequence[Span], text: str) -> Iterator[Span]:
    """What is left of a span beside sorted holes that do not overlap, less outer white space."""
    start, end = span
    index = bisect_right(holes, start, key=lambda hole: hole[1])
    while start < end:
        stop, resume = holes[index] if index < len(holes) else (end, end)
        piece = text[start : min(stop, end)]
        if piece.strip():
            yield start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
        start, index = resume, index + 1
