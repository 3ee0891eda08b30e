"""MIME: bodies and the values of headers, but not what holds the message together."""

import re
from collections.abc import Iterator

from scout_guard.reading.formats.cells import Cell, Role
from scout_guard.reading.mime import boundaries_in

_IS_MIME = re.compile(r"^(?:content-type|mime-version|content-transfer-encoding):", re.I | re.M)
_HEADER = re.compile(r"(?!--)([!-9;-~]++):[ \t]*+(.*+(?>\n[ \t].*+)*+)\n?")
_BLANK_LINE = re.compile(r"\r?\n")
_DELIMITER = re.compile(r"^(?:--(.++)|From \S++ .*\d\d:\d\d.*+)\n?", re.MULTILINE)
_FILE_NAME = re.compile(r'name[*\d]*+=(?:"([^"]*+)"|([^\s;"]++))', re.IGNORECASE)
_STRUCTURAL = ("content-type", "content-transfer-encoding", "content-disposition", "mime-version")


def mail_cells(text: str) -> list[Cell]:
    if not (_HEADER.match(text) or _DELIMITER.match(text)) or not _IS_MIME.search(text):
        return []
    boundaries, position = boundaries_in(text), 0
    cells: list[Cell] = []
    for line in _DELIMITER.finditer(text):
        if line[1] is None or line[1].rstrip() in boundaries:
            cells += _entity_cells(text, position, line.start())
            position = line.end()
    return [*cells, *_entity_cells(text, position, len(text))]


def _entity_cells(text: str, position: int, end: int) -> Iterator[Cell]:
    holds_mail = True
    while holds_mail:
        holds_mail = False
        while header := _HEADER.match(text, position, end):
            position = header.end()
            if header[1].lower() not in _STRUCTURAL:
                yield Cell(*header.span(1), Role.NAME)
                yield Cell(*header.span(2))
            else:
                names = _FILE_NAME.finditer(text, *header.span(2))
                yield from (Cell(*name.span(name.lastindex or 0)) for name in names)
                holds_mail |= header[2].lower().startswith("message/")
        if blank := _BLANK_LINE.match(text, position, end):
            position = blank.end()
    yield Cell(position, end)
