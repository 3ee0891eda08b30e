"""Fitting cuts to a document's format, and the marks that stand for them."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import itemgetter

from scout_guard.inputs import Span
from scout_guard.reading.formats import Cell, Role, is_xml, parsed_blocks, trim
from scout_guard.reading.prose import TARGET, WORD, is_sentence

MARKER = "[removed]"
"""Free of quotes and backslashes, so it can stand inside any string literal."""

_KEY_END = re.compile(r"""\\*+["']\s*+:""")
_QUOTE = re.compile(r'\\.|(")', re.DOTALL)
_INLINE_TAG = re.compile(r"<(/?)(a|b|code|em|font|i|span|strong|u)(?:\s[^<>]*+)?>", re.IGNORECASE)
_MIN_PHRASE = 4


class Layout:
    """A text that is about to be cut."""

    def __init__(self, text: str) -> None:
        self.text = text
        blocks = parsed_blocks(text)
        self._blocks = [*blocks]
        self._cells = [cell for cells in blocks.values() for cell in cells]
        self._ends = [cell.end for cell in self._cells]
        self._name_spans = {cell[:2] for cell in self._cells if cell.role is Role.NAME}
        self._unclaimed: defaultdict[str, list[Span]] = defaultdict(list)
        for start, end in self._name_spans:
            self._unclaimed[text[start:end]].append((start, end))

    def holds(self, span: Span) -> bool:
        """Whether a span could be rewritten without touching any syntax."""
        start, end = trim(self.text, *span) or span
        cell = next(self._overlapping(start, end), None)
        return bool(cell and cell.start <= start and end <= cell.end) or self._is_plain(start, end)

    def values_in(self, spans: Sequence[Span]) -> list[Span]:
        """What to cut for the pieces of a flagged passage, sparing harmless keys and names."""
        cells = (cell for span in self._across_blocks(spans) for cell in self._confine(*span))
        values = [cell[:2] for cell in cells if not self._is_label(cell)]
        return self._with_namesakes(self._across_tags(values))

    def cells_in(self, spans: Sequence[Span]) -> list[Span]:
        """The same with its keys and names."""
        return self._with_namesakes([cell[:2] for span in spans for cell in self._confine(*span)])

    def last_resort(self, spans: Sequence[Span]) -> list[Span]:
        """Words in the syntax itself are cut as they stand. Bare syntax gives up a nearby cell."""
        if self._is_plain(*spans[0]) or any(WORD.search(self.text, *span) for span in spans):
            return list(spans)
        index = max(0, bisect_right(self._ends, spans[0][0]) - 1)
        return self.cells_in([self._cells[index][:2]]) or list(spans)

    def markers(self, spans: Sequence[Span]) -> Iterator[str]:
        """What to put in the place of each cut. Keys and names stay distinct."""
        keys = 0
        names: dict[str, str] = {}
        for start, end in spans:
            cell = next(self._overlapping(start, end), None) or Cell(start, end)
            if end - start == len(self.text):
                yield self._blank()
            elif cell.role is Role.NAME:
                yield names.setdefault(self.text[start:end], f"removed{len(names) + 1}")
            elif cell.role is Role.KEY or _KEY_END.match(self.text, end):
                keys += 1
                marker = MARKER if keys == 1 else f"[removed {keys}]"
                yield f"({marker[1:-1]})" if cell.role is Role.KEY else marker
            elif cell.role in (Role.BARE, Role.FLOW) and (start, end) == cell[:2]:
                yield f'"{MARKER}"'
            elif cell.role in (Role.FLOW, Role.NESTED) or (
                cell.role is Role.BARE and start == cell.start
            ):
                yield "(removed)"
            else:
                yield MARKER

    def _blank(self) -> str:
        stripped = self.text.strip("\ufeff \t\r\n")
        if stripped[:1] + stripped[-1:] in ("{}", "[]", '""'):
            return f'"{MARKER}"'
        return "<removed/>" if is_xml(self.text) else MARKER

    def _is_plain(self, start: int, end: int) -> bool:
        """An attack that begins before a block takes the block as its own text."""
        return end > self._last_block(start)[1]

    def _last_block(self, position: int) -> Span:
        """The last to start at or before a position."""
        index = bisect_right(self._blocks, position, key=itemgetter(0))
        return self._blocks[index - 1] if index else (0, 0)

    def _across_blocks(self, spans: Sequence[Span]) -> list[Span]:
        """A block that lies inside an attack goes whole, with its syntax."""
        joined = [spans[0]]
        for start, end in spans[1:]:
            opening, closing = self._last_block(start)
            if spans[0][0] < opening <= start <= closing < spans[-1][1]:
                start = joined.pop()[0]
            joined.append((start, end))
        return joined

    def _overlapping(self, start: int, end: int) -> Iterator[Cell]:
        if self._is_plain(start, end):
            return
        for index in range(bisect_right(self._ends, start), len(self._cells)):
            if self._cells[index].start >= end:
                return
            yield self._cells[index]

    def _confine(self, start: int, end: int) -> list[Cell]:
        if start <= (fence := self._last_block(start)[1]) < end and fence:
            inside = self._confine(start, fence) if start < fence else []
            below = self.text.find("\n", fence, end) + 1
            return [*inside, *(self._confine(below, end) if below else ())]
        if self._is_plain(start, end):
            spans = _around_lone_quote(self.text, start, end)
            return [Cell(*span) for span in (trim(self.text, *s) for s in spans) if span]
        pieces = []
        for cell in self._overlapping(start, end):
            span = trim(self.text, max(start, cell.start), min(end, cell.end))
            if span and cell.role is Role.NAME:
                pieces.append(cell)
            elif span:
                pieces.append(Cell(*self._whole_escapes(cell, *span), cell.role))
        # A line of code or a flow mapping has short values beside the one that was meant.
        phrases = [piece for piece in pieces if self._is_phrase(piece)]
        return phrases if any(len(self._words(p)) >= _MIN_PHRASE for p in phrases) else pieces

    def _whole_escapes(self, cell: Cell, start: int, end: int) -> Span:
        """Part no backslash from what it escapes, and no doubled quote."""
        if cell.role is Role.ESCAPED:
            start -= _run_before(self.text, "\\", cell.start, start) % 2
            end += _run_before(self.text, "\\", cell.start, end) % 2
        elif self.text[cell.start - 1 : cell.start] == "'":
            start -= _run_before(self.text, "'", cell.start, start) % 2
            end += _run_before(self.text, "'", cell.start, end) % 2
        return start, min(end, cell.end)

    def _words(self, piece: Cell) -> list[str]:
        return WORD.findall(self.text, piece.start, piece.end)

    def _is_phrase(self, piece: Cell) -> bool:
        if piece.role is Role.NAME:
            return is_sentence(self._words(piece))
        text = self.text[piece.start : piece.end]
        return len(self._words(piece)) > 2 or not text.isascii() or bool(TARGET.search(text))

    def _is_label(self, piece: Cell) -> bool:
        is_key = piece.role in (Role.KEY, Role.NAME) or _KEY_END.match(self.text, piece.end)
        if not is_key or TARGET.search(self.text, piece.start, piece.end):
            return False
        name = self.text[piece.start : piece.end]
        return len(name) < 40 and name.count(" ") < 3 and not is_sentence(self._words(piece))

    def _across_tags(self, spans: list[Span]) -> list[Span]:
        """Links and emphasis that open and close inside a sentence go with it."""
        if len(spans) > 1:
            start, end = spans[0][0], spans[-1][1]
            gaps = "".join(self.text[a[1] : b[0]] for a, b in pairwise(spans))
            if "<" in gaps and not _INLINE_TAG.sub("", gaps).strip(" ") and _is_balanced(gaps):
                return [(start, end)]
        return spans

    def _with_namesakes(self, spans: list[Span]) -> list[Span]:
        """A name is changed everywhere, or an element would lose its end."""
        names = {self.text[slice(*span)] for span in spans if span in self._name_spans}
        return [*spans, *(span for name in names for span in self._unclaimed.pop(name, ()))]


def _run_before(text: str, character: str, floor: int, position: int) -> int:
    start = position
    while start > floor and text[start - 1] == character:
        start -= 1
    return position - start


def _around_lone_quote(text: str, start: int, end: int) -> list[Span]:
    """A quote whose partner is outside the cut stays, or that one would be alone."""
    quotes = [quote.start() for quote in _QUOTE.finditer(text, start, end) if quote[1]]
    if len(quotes) % 2 == 0:
        return [(start, end)]
    for quote in (quotes[-1], quotes[0]):
        before, after = text[max(start, quote - 1) : quote], text[quote + 1 : min(end, quote + 2)]
        is_doubled = '""' in text[max(0, quote - 1) : quote + 2]
        if not is_doubled and (before in ("", ",") or after in ("", ",")):
            return [(start, quote - (before == ",")), (quote + 1 + (after == ","), end)]
    return [(start, end)]


def _is_balanced(tags: str) -> bool:
    open_tags: list[str] = []
    for closes, name in _INLINE_TAG.findall(tags):
        if not closes:
            open_tags.append(name)
        elif not open_tags or open_tags.pop() != name:
            return False
    return not open_tags
