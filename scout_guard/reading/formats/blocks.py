"""Where a text may hold another format: in fences, in front matter, or behind a label."""

import re
from collections.abc import Iterator

from scout_guard.inputs import Span

_FRONT_MATTER = re.compile(r"\ufeff?---\r?\n(.*?\n)---\r?$", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)([^`\n]*+)(?:\n|\Z)", re.MULTILINE)
_LABEL = re.compile(r"[^\n<]{1,200}?:(?:[ \t]*+\r?\n|[ ](?=<))")


def blocks_in(text: str) -> list[Span]:
    """In order, and without their fences."""
    front = _FRONT_MATTER.match(text)
    blocks = [front.span(1), *_fenced(text, front.end())] if front else [*_fenced(text, 0)]
    if not blocks and (label := _LABEL.match(text)):
        return [(label.end(), len(text))]
    return blocks


def _fenced(text: str, start: int) -> Iterator[Span]:
    opening = None
    for fence in _FENCE.finditer(text, start):
        if not opening:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            yield opening.end(), fence.start()
            opening = None
