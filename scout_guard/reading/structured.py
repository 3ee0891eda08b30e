"""JSON and Python reprs, read by their string literals so that broken ones are read too."""

import re
from collections.abc import Iterator

from scout_guard.reading.view import BARRIER, Edit, View

_OPENING = re.compile(r"""[\s\ufeff]*+(?:[\[{("']|[\w.]++\()""")
_LITERAL = re.compile(
    r"""(?:(?<=[\[{(,:=\0])|\A)[\s\ufeff]*+
        ("(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')
        (?=\s*+(?:[\]}),:]|\Z|(?<=\n)["\[{]))""",
    re.VERBOSE | re.DOTALL,
)
_WORDLESS = re.compile(
    r"(?:[\s\ufeff\[\]{}(),:\d.+-]++|(?<=\d)[eE]|true|false|null|True|False|None)*+"
)
_CODE_POINTS = (
    r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}"
    r"|\\U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}"
).replace(r"\w", "[0-9a-fA-F]")
_ESCAPE = re.compile(rf"""{_CODE_POINTS}|\\[nrtbf"'/\\]""")
# Outside literals, `\\` is matched only to be stepped over. The last form is a folded YAML line.
_STRAY_ESCAPE = re.compile(rf"{_CODE_POINTS}|\\[n\\]|\\r(?=\\n)|\\\r?\n *\\(?= )")
_NAMED_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "", "f": "\n", "\n": "", "\r": ""}


def read_literals(view: View) -> bool:
    """Unwrap one level of keys and string values, with a barrier between them."""
    return view.apply(_literal_edits(view.text))


def decode_stray_escapes(view: View) -> bool:
    """Decode escapes in text that is no literal, such as YAML, logs and cut-off JSON."""
    return view.substitute(_STRAY_ESCAPE, lambda e: e if e == "\\\\" else _unescape(e))


def _literal_edits(text: str) -> Iterator[Edit]:
    offset = 0
    for cell in text.split(BARRIER):
        if _OPENING.match(cell):
            for start, end, replacement in _cell_edits(cell):
                yield offset + start, offset + end, replacement
        offset += len(cell) + 1


def _cell_edits(cell: str) -> Iterator[Edit]:
    closing_quote = None
    for literal in _LITERAL.finditer(cell):
        start, end = literal.span(1)
        yield from _between_values(cell, closing_quote, start)
        if "\\" in literal[1]:
            for escape in _ESCAPE.finditer(cell, start, end - 1):
                yield *escape.span(), _unescape(escape[0])
        closing_quote = end - 1
    if closing_quote is not None:
        yield from _between_values(cell, closing_quote, None)


def _between_values(cell: str, closing: int | None, opening: int | None) -> Iterator[Edit]:
    """Drop what lies between two values if it is only syntax; otherwise only their quotes."""
    start = 0 if closing is None else closing + 1
    end = len(cell) if opening is None else opening
    if _WORDLESS.fullmatch(cell, start, end):
        yield closing or 0, min(end + 1, len(cell)), None
    else:
        yield from ((quote, quote + 1, None) for quote in (closing, opening) if quote is not None)


def _unescape(escape: str) -> str:
    if escape[1] not in "uUx":
        return _NAMED_ESCAPES.get(escape[1], escape[1])
    units = "".join(chr(int(unit[1:], 16)) for unit in escape.split("\\")[1:])
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
