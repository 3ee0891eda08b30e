"""JSON whose strings hold files, as a tool that reads a repository returns them."""

import json
import re
from collections.abc import Callable, Iterator

from scout_guard.reading.formats.cells import Cell, Role, trim
from scout_guard.reading.structured import decode_escapes
from scout_guard.reading.view import View

_STRING = re.compile(r'"((?>[^"\\]++|\\.)*+)"')
_ROLES = {Role.BARE: Role.NESTED, Role.FLOW: Role.NESTED, Role.ESCAPED: Role.TEXT}


def json_cells(text: str, cells_of: Callable[[str], list[Cell]]) -> list[Cell]:
    if "\\n" not in text:
        return []
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return []
    return [cell for string in _STRING.finditer(text) for cell in _cells(string, cells_of)]


def _cells(string: re.Match[str], cells_of: Callable[[str], list[Cell]]) -> Iterator[Cell]:
    view, offset = View(string[1]), string.start(1)
    cells = cells_of(view.text) if "\\n" in view.text and decode_escapes(view) else []
    if not cells:
        yield Cell(*string.span(1))
    for cell in cells:
        if span := trim(view.text, cell.start, cell.end):
            start, end = view.locate(*span)
            yield Cell(offset + start, offset + end, _ROLES.get(cell.role, cell.role))
