"""CSV, TSV and Markdown tables, wherever they stand in a text, read cell by cell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from scout_guard.inputs import Span
from scout_guard.reading.view import WALL, Edit, View

_QUOTED = r'"(?>[^"\0]++|"")*+"'
_FIELDS = {
    delimiter: re.compile(rf"{_QUOTED}(?=[{delimiter}\r\n\0]|\Z)|[^{delimiter}\r\n\0]*+")
    for delimiter in ",;\t|"
}
_LINE_BREAK = re.compile(r"\r\n?|\n|")
# A row to go by: a Markdown one, or one with no space after its delimiters and no other syntax.
_BARE = r"""[^"{\[<=\r\n\0,;\t|]"""
_FIRST_ROW = re.compile(
    rf"""[\r\n\0](?:\ufeff?(?:{_QUOTED}|(?!\s){_BARE}++)(?P<delimiter>[,;\t|])(?=\S)
        | (?P<pipe>\|)(?=[^\r\n\0|]*+\|))""",
    re.VERBOSE,
)
_OTHER_SYNTAX = re.compile(r"""^[ '#]|["{\[<=]|^\d{3}\b.*\w \w|^[^(]*\)|\([^)]*$""")
_LETTER = re.compile(r"[^\W\d_]")
_LONGEST_HEADING = 40


@dataclass(frozen=True, slots=True)
class _Row:
    cells: list[Span]
    end: int
    """Past its line break."""


def read_cells(view: View) -> bool:
    return ("\n" in view.text or "\r" in view.text) and view.apply(_table_edits(view.text))


def _table_edits(text: str) -> Iterator[Edit]:
    # With a line break in front, a match starts at the offset that its row has in the text.
    position, lines = 0, f"\n{text}"
    while first := _FIRST_ROW.search(lines, position):
        delimiter = first["delimiter"] or first["pipe"]
        start = first.start() + text.startswith("\ufeff", first.start())
        rows = _rows(text, start, delimiter)
        head = list(islice(rows, 3))
        if not head:
            position = first.end() - 1
        elif _is_table(text, head, is_markdown=bool(first["pipe"])):
            table = [*head, *rows]
            yield from _cell_edits(text, table)
            position = table[-1].end
        else:
            position = head[0].end


def _rows(text: str, position: int, delimiter: str) -> Iterator[_Row]:
    """Up to a barrier, a fence, or two lines in a row with no delimiter."""
    field, strays = _FIELDS[delimiter], 0
    while position < len(text) and strays < 2 and not text.startswith(("\0", "```"), position):
        cells = []
        while cell := field.match(text, position):
            cells.append(cell.span())
            position = cell.end() + 1
            if not text.startswith(delimiter, cell.end()):
                break
        line_break = _LINE_BREAK.match(text, cells[-1][1])
        position = line_break.end() if line_break else position
        strays = strays + 1 if len(cells) == 1 else 0
        yield _Row(cells, position)


def _is_table(text: str, head: list[_Row], *, is_markdown: bool) -> bool:
    headings = [text[start:end] for start, end in head[0].cells]
    if not any(len(row.cells) == len(headings) for row in head[1:]):
        return False
    if is_markdown:
        return True
    bare = (heading for heading in headings if not heading.startswith('"'))
    if sum(map(bool, headings)) < 2 or any(map(_OTHER_SYNTAX.search, (h[:200] for h in bare))):
        return False
    are_short = all(len(heading) <= _LONGEST_HEADING for heading in headings)
    return (are_short and text[head[0].cells[0][0] : head[0].end].isascii()) or all(
        len(row.cells) == len(headings) > 2 - are_short for row in head
    )


def _cell_edits(text: str, table: list[_Row]) -> Iterator[Edit]:
    width = len(table[0].cells)
    rows = [_fitted(text, row.cells, width) for row in table]
    # A column of text among numbers, as in a timed transcript, may run on from row to row.
    worded = [[cell for cell in cells if _LETTER.search(text, *cell)] for cells in rows]
    runs_on = len(rows) > 4 and all(len(cells) <= 1 for cells in worded[1:])
    if runs_on:
        pairs = list(zip(rows, worded, strict=True))[1:]
        column = next((cells.index(own[0]) for cells, own in pairs if own), width)
        rows[1:] = [own or cells[column : column + 1] for cells, own in pairs]
    position, was_line = table[0].cells[0][0], False
    for row, cells in zip(table, rows, strict=True):
        is_line = len(row.cells) == 1  # Such as a title, or a paragraph put in between.
        for index, (start, end) in enumerate(cells):
            is_quoted = end - start >= 2 and text[start] == text[end - 1] == '"'
            start, end = start + is_quoted, end - is_quoted
            if position < start and not (is_line and was_line and not is_quoted):
                yield position, start, None if index or runs_on else WALL
            if is_quoted and '""' in text[start:end]:
                quotes = re.finditer('""', text[start:end])
                yield from ((start + q.start(), start + q.end(), '"') for q in quotes)
            position = end
        was_line = is_line and not text.startswith('"', position)
    if not was_line or text[position : table[-1].end].strip():
        yield position, table[-1].end, WALL


def _fitted(text: str, cells: list[Span], width: int) -> list[Span]:
    """In a row of another width, a delimiter with a space after it is punctuation."""
    if len(cells) == width:
        return cells
    fitted = cells[:1]
    for start, end in cells[1:]:
        if text.startswith(" ", start) and text[fitted[-1][0]] != '"':
            start = fitted.pop()[0]
        fitted.append((start, end))
    return fitted
