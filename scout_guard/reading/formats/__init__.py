"""Where a cut may fall in the formats whose syntax the detectors read along with the text.

JSON, tables and HTML need nothing here: their syntax is gone from the view, and a cut skips it.
"""

from scout_guard.reading.formats.cells import Cell, Role
from scout_guard.reading.formats.mail import mail_cells
from scout_guard.reading.formats.python import python_cells
from scout_guard.reading.formats.xml import is_xml, xml_cells
from scout_guard.reading.formats.yaml import yaml_cells

__all__ = ["Cell", "Role", "cells_of", "is_xml"]


def cells_of(text: str) -> list[Cell]:
    """The stretches that can change without breaking a text, in order. Empty for plain text."""
    # The parsers refuse or miscount a byte order mark.
    offset = text.startswith("\ufeff")
    for find in (xml_cells, mail_cells, python_cells, yaml_cells):
        if cells := find(text[offset:]):
            return [
                cell._replace(start=cell.start + offset, end=cell.end + offset) for cell in cells
            ]
    return []
