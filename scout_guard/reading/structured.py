"""JSON and Python reprs, read by their string literals so that broken ones are read too."""

import re
from collections.abc import Iterator

from scout_guard.reading.view import BARRIER, WALL, Edit, View

_OPENING = re.compile(r"""[\s\ufeff]*+(?:[\[{("']|[\w.]++\()""")
_LITERAL = re.compile(
    r"""(?:(?<=[\[{(,:=\0])|\A)[\s\ufeff]*+
        ("(?>[^"\\]++|\\.)*+"|'(?>[^'\\]++|\\.)*+')
        (?=\s*+(?:[\]}),:]|\Z|(?<=\n)["\[{]))""",
    re.VERBOSE | re.DOTALL,
)
_EMBEDDED = re.compile(
    r"""\{(?=\s*+["'])|\[(?<![\w\])]\[)(?:[\s\d.,\[-]|true|false|null){0,200}?(?<=[\[,])(?=\s*+["'])"""
)
_COLON = re.compile(r"\s*+:\s*+")
_LABEL = re.compile(r"""["'][\w.-]{1,16}["']""", re.ASCII)
_WORDLESS = re.compile(
    r"(?>[\s\ufeff\[\]{}(),:\d.+-]++|(?<=\d)[eE]|true|false|null|True|False|None|NaN|Infinity)*+"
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
    return ('"' in view.text or "'" in view.text) and view.apply(_literal_edits(view.text))


def decode_escapes(view: View) -> bool:
    """Decode a view that is the inside of one string."""
    return view.substitute(_ESCAPE, _unescape)


def decode_stray_escapes(view: View) -> bool:
    """Decode escapes in text that is no literal, such as YAML, logs and cut-off JSON."""
    return "\\" in view.text and view.substitute(_STRAY_ESCAPE, _unescape_stray)


def _literal_edits(text: str) -> Iterator[Edit]:
    offset = 0
    for cell in text.split(BARRIER):
        if '"' in cell or "'" in cell:
            for start, end, replacement in _cell_edits(cell):
                yield offset + start, offset + end, replacement
        offset += len(cell) + 1


def _cell_edits(cell: str) -> Iterator[Edit]:
    if _OPENING.match(cell) and (literals := list(_LITERAL.finditer(cell))):
        yield from _value_edits(cell, literals, 0, len(cell))
        return
    # Data behind a prefix, in a fence or in a log reaches as far as its syntax does.
    position = 0
    while opening := _EMBEDDED.search(cell, position):
        literals, position, syntax = [], opening.end(), ""
        while literal := _LITERAL.match(cell, position):
            literals.append(literal)
            syntax = cell[literal.end() : _wordless_end(cell, literal.end(), len(cell))]
            position = literal.end() + len(syntax.rstrip())
        if literals:
            position = literals[-1].end() + max(syntax.rfind("]"), syntax.rfind("}")) + 1
            yield from _value_edits(cell, literals, opening.start(), position)


def _value_edits(cell: str, literals: list[re.Match[str]], start: int, end: int) -> Iterator[Edit]:
    """Drop what lies between two strings if it is only syntax; otherwise only their quotes."""
    position, after_key = start, False
    for literal, is_key, is_repeat in _roles(cell, literals):
        opening, closing = literal.span(1)
        if _wordless_end(cell, position, opening) < opening:
            if start < position:
                yield start, position, WALL
            start = opening
        position = closing
        if is_repeat:
            continue
        yield start, opening + 1, WALL if is_key or after_key else None
        if "\\" in literal[1]:
            for escape in _ESCAPE.finditer(cell, opening, closing - 1):
                yield *escape.span(), _unescape(escape[0])
        start, after_key = closing - 1, is_key
    yield start, end if _wordless_end(cell, position, end) == end else position, WALL


def _roles(cell: str, literals: list[re.Match[str]]) -> Iterator[tuple[re.Match[str], bool, bool]]:
    """Each literal, whether it is a key, and whether it is a label that the last record had too.

    Without such labels, a list of records with one text each reads as that text.
    """
    labels: dict[str, str | None] = {}
    last_read, repeats = "", False
    for literal, following in zip(literals, [*literals[1:], None], strict=True):
        colon = _COLON.match(cell, literal.end())
        if not colon:
            yield literal, False, repeats
            repeats = False
            continue
        key = literal[1]
        value = following[1] if following and following.start(1) == colon.end() else None
        is_label = key in labels and bool(_LABEL.fullmatch(key))
        is_same = is_label and labels[key] == value and key != last_read
        repeats = is_same and value is not None and bool(_LABEL.fullmatch(value))
        is_repeat = repeats or (is_label and (value is None or key == last_read))
        if not is_repeat:
            last_read = key
        labels[key] = value
        yield literal, True, is_repeat


def _wordless_end(cell: str, start: int, end: int) -> int:
    syntax = _WORDLESS.match(cell, start, end)
    return syntax.end() if syntax else start


def _unescape_stray(escape: str) -> str:
    return escape if escape == "\\\\" else _unescape(escape)


def _unescape(escape: str) -> str:
    if escape[1] not in "uUx":
        return _NAMED_ESCAPES.get(escape[1], escape[1])
    units = "".join(chr(int(unit[1:], 16)) for unit in escape.split("\\")[1:])
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
