"""Python source: strings, comments and, failing those, names."""

import ast
import keyword
import re
from collections.abc import Iterator

from scout_guard.reading.formats.cells import Cell, Role

_TOKEN = re.compile(
    r"""\#++[ ]?(?P<comment>[^\r\n]*+)
    | (?P<prefix>[a-zA-Z]{0,2})(?P<quote>\"\"\"|'''|"|')
      (?P<string>(?>\\.|(?!(?P=quote))[^\\])*+)(?P=quote)
    | (?P<name>[^\W\d]\w*+) | \d\w*+""",
    re.VERBOSE | re.DOTALL,
)
_FIELD_OR_TEXT = re.compile(r"((?>\\N\{[^{}]*+\}|[^{}])++)|\{\{|\{(?>[^{}]|\{[^{}]*+\})*+\}")
# The parser prints warnings about unknown escapes, and about numbers that touch a keyword.
_WARNED_ABOUT = re.compile(r"\\[^\r\n]|(?<=[\d.])(?=and|else|for|i[fns]|not|or)")


def python_cells(text: str) -> list[Cell]:
    return list(_cells(text)) if _is_program(text) else []


def _is_program(text: str) -> bool:
    """A word, a CSV row, JSON and `key: value` all parse as Python too, but do nothing."""
    try:
        module = ast.parse(_WARNED_ABOUT.sub("__", text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    for statement in module.body:
        if isinstance(statement, ast.Expr):
            if isinstance(statement.value, ast.Call):
                return True
        elif not isinstance(statement, ast.AnnAssign) or statement.value:
            return True
    return bool(module.body) and ('"""' in text or "'''" in text)


def _cells(text: str) -> Iterator[Cell]:
    for token in _TOKEN.finditer(text):
        if token["comment"]:
            yield Cell(*token.span("comment"))
        elif token["name"] and not (
            keyword.iskeyword(token["name"]) or keyword.issoftkeyword(token["name"])
        ):
            yield Cell(*token.span(), Role.NAME)
        elif token["string"] and "f" in token["prefix"].lower():
            pieces = _FIELD_OR_TEXT.finditer(text, *token.span("string"))
            yield from (Cell(*piece.span(), Role.ESCAPED) for piece in pieces if piece[1])
        elif token["string"]:
            yield Cell(*token.span("string"), Role.ESCAPED)
