"""YAML: values, comments and, failing those, keys."""

import re
from collections.abc import Iterator
from typing import Any

from scout_guard.reading.formats.cells import Cell, Role

_ENTRY = re.compile(r"^[ ]*+(?:-|[\"']?[\w.-]++[\"']?:)(?=\s)", re.MULTILINE)
_COMMENT = re.compile(r"(?<!\S)#++[ ]?([^\r\n]*+)")
_ANCHOR_AND_TAG = re.compile(r"(?>[&!]\S*+\s++)++")
_COLON = re.compile(r"[ \t]*+:")
_MAX_NESTING = 200


def yaml_cells(text: str) -> list[Cell]:
    """A sentence with a colon in it parses as YAML too, so it takes more than that."""
    entries = _ENTRY.findall(text)
    if not entries or (len(entries) == 1 and not entries[0].islower()):
        return []
    if text.lstrip().startswith(("{", "[")):
        return []
    import yaml  # Slow, and seldom needed.

    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return list(_cells(text, events))
    except (yaml.YAMLError, ValueError):
        return []


def _cells(text: str, events: Iterator[Any]) -> Iterator[Cell]:
    import yaml

    flows: list[bool] = []
    position = 0
    for event in events:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionStartEvent):
            flows.append(bool(event.flow_style))
        elif isinstance(event, yaml.CollectionEndEvent):
            flows.pop()
        elif isinstance(event, yaml.ScalarEvent) and event.value:
            if not flows:
                raise ValueError("not a YAML collection")
            if properties := _ANCHOR_AND_TAG.match(text, start, end):
                start = properties.end()
            cell = _scalar(text, start, end, event.style, in_flow=flows[-1])
            yield from _comments(text, position, cell.start)
            yield cell
            position = end
        if len(flows) > _MAX_NESTING:
            raise ValueError("nested too deep")
    yield from _comments(text, position, len(text))


def _scalar(text: str, start: int, end: int, style: str | None, *, in_flow: bool) -> Cell:
    if style in ("|", ">"):
        return Cell(text.index("\n", start), end)
    if style:
        return Cell(start + 1, end - 1, Role.ESCAPED if style == '"' else Role.TEXT)
    if _COLON.match(text, end):
        return Cell(start, end, Role.KEY)
    return Cell(start, end, Role.FLOW if in_flow else Role.BARE)


def _comments(text: str, start: int, end: int) -> Iterator[Cell]:
    return (Cell(*comment.span(1)) for comment in _COMMENT.finditer(text, start, end))
