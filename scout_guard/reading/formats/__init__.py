"""Where a cut may fall in the formats whose syntax the detectors read along with the text.

Plain JSON, tables and HTML need nothing here: their syntax is not in the view, so a cut skips it.
"""

from functools import partial

from scout_guard.inputs import Span
from scout_guard.reading.formats.blocks import blocks_in
from scout_guard.reading.formats.cells import Cell, Role, trim
from scout_guard.reading.formats.json import json_cells
from scout_guard.reading.formats.mail import mail_cells
from scout_guard.reading.formats.python import python_cells
from scout_guard.reading.formats.xml import is_xml, xml_cells
from scout_guard.reading.formats.yaml import yaml_cells

__all__ = ["Cell", "Role", "cells_of", "is_xml", "parsed_blocks", "trim"]


def cells_of(text: str) -> list[Cell]:
    """The stretches that can change without breaking a text, in order. Empty for plain text."""
    # The parsers refuse or miscount a byte order mark.
    offset = text.startswith("\ufeff")
    for find in (
        partial(json_cells, cells_of=cells_of),
        xml_cells,
        mail_cells,
        python_cells,
        yaml_cells,
    ):
        if cells := find(text[offset:]):
            return _shifted(cells, offset)
    return []


def parsed_blocks(text: str) -> dict[Span, list[Cell]]:
    """The whole text if it parses, and otherwise each block in it that does, with its cells."""
    if cells := cells_of(text):
        return {(0, len(text)): cells}
    return {
        (start, end): _shifted(cells, start)
        for start, end in blocks_in(text)
        if (cells := cells_of(text[start:end]))
    }


def _shifted(cells: list[Cell], offset: int) -> list[Cell]:
    return [Cell(start + offset, end + offset, role) for start, end, role in cells]
