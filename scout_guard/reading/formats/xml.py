"""Well-formed XML: text, comments, attribute values and, failing those, names."""

import re
from collections.abc import Iterator
from xml.parsers import expat

from scout_guard.reading.formats.cells import Cell, Role

_NODE = re.compile(
    r"""<!--(.*?)--> | <!\[CDATA\[(.*?)\]\]> | <\?xml\s.*?\?> | <\?[^\s?]++(.*?)\?>
    | <(?P<tag>(?>[^<>"']++|"[^"]*+"|'[^']*+')++)>? | (?:\]\s*+>)?([^<]++)""",
    re.VERBOSE | re.DOTALL,
)
_IN_TAG = re.compile(r""""([^"]*+)"|'([^']*+)'|xmlns[:\w]*+|(?P<name>[^\W\d][\w.-]*+)(?!:)""")


def xml_cells(text: str) -> list[Cell]:
    return list(_cells(text)) if is_xml(text) else []


def is_xml(text: str) -> bool:
    if not text.lstrip("\ufeff \t\r\n").startswith("<"):
        return False
    parser = expat.ParserCreate()
    parser.DefaultHandler = lambda _: None  # With one set, entities are not expanded.
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, ValueError, LookupError):
        return False
    return True


def _cells(text: str) -> Iterator[Cell]:
    for node in _NODE.finditer(text):
        if node["tag"]:
            for piece in _IN_TAG.finditer(text, *node.span("tag")):
                if piece["name"] and not node["tag"].startswith("!"):
                    yield Cell(*piece.span(), Role.NAME)
                elif piece.lastindex and not piece["name"]:
                    yield Cell(*piece.span(piece.lastindex))
        elif node.lastindex:
            yield Cell(*node.span(node.lastindex))
