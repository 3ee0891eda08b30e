"""Several parts, or one nested part, as one text to scan; and the way back to each string."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from scout_guard.enforcement.parts import KEYS, Field, Path, Text

_LITERAL = re.compile(r'"(?>[^"\\]++|\\.)*+"')
_ESCAPE = re.compile(r"\\u....|\\.")


class Place(NamedTuple):
    """A stretch of one string of the caller's content."""

    path: Path
    string: str
    start: int
    end: int


class Bundle:
    """A lone string is scanned as it is. Anything else is scanned as JSON, in one piece, so that
    a sentence cannot hide by being split over several values."""

    def __init__(self, parts: Sequence[Text | Field]) -> None:
        self._parts = parts
        self._value = parts[0].value if len(parts) == 1 else [part.value for part in parts]
        is_string = isinstance(self._value, str)
        self.text: str = (
            str(self._value) if is_string else json.dumps(_plain(self._value), ensure_ascii=False)
        )

    def locate(self, start: int, end: int) -> list[Place]:
        """Where a stretch of `text` lies in the parts."""
        if isinstance(self._value, str):
            return [Place(self._parts[0].path, self.text, start, end)]
        places = []
        first = bisect_right(self._strings, start, key=lambda each: each.end)
        for path, string, opening, closing in self._strings[first:]:
            if opening >= end:
                break
            literal = self.text[opening:closing]
            span = (_unescaped(literal, at - opening) for at in (start, end))
            places.append(Place(path, string, *span))
        return places or [Place(self._parts[0].path, "", 0, 0)]

    def replacements(self, redacted: str) -> dict[Path, object] | None:
        """The new value of each part that changed, or None if the cuts took the shape."""
        try:
            is_string = isinstance(self._value, str)
            value: Any = redacted if is_string else _restore(self._value, json.loads(redacted))
        except (ValueError, TypeError, RecursionError):
            return None
        values = [value] if len(self._parts) == 1 else value
        pairs = zip(self._parts, values, strict=True)
        changed = {part.path: new for part, new in pairs if new is not part.value}
        return None if any(KEYS in path for path in changed) else changed

    @cached_property
    def _strings(self) -> list[Place]:
        """Each key and string value, with the span of its literal's inside in `text`."""
        strings = (each for part in self._parts for each in _walk(_plain(part.value), part.path))
        literals = _LITERAL.finditer(self.text)
        return [
            Place(path, string, literal.start() + 1, literal.end() - 1)
            for (path, string), literal in zip(strings, literals, strict=True)
        ]


def _walk(value: object, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield (*path, KEYS), key
            yield from _walk(each, (*path, key))
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _walk(each, (*path, index))
    elif isinstance(value, str):
        yield path, value


def _unescaped(literal: str, offset: int) -> int:
    """An offset in a JSON literal as an offset in the string that it stands for."""
    offset = max(0, min(offset, len(literal)))
    escapes = (each for each in _ESCAPE.finditer(literal) if each.start() < offset)
    return offset - sum(min(each.end(), offset) - each.start() - 1 for each in escapes)


def _names(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """A distinct string for each key: `1` and `"1"` read the same, and neither may be lost."""
    names: dict[str, Any] = {}
    for index, key in enumerate(mapping):
        name = key if isinstance(key, str) else repr(key)
        while name in names:
            name += f" {index}"
        names[name] = key
    return names


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: _plain(value[key]) for name, key in _names(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def _restore(original: object, redacted: Any) -> object:
    """The redacted value, with the original objects wherever nothing was cut."""
    if _plain(original) == redacted:
        return original
    if isinstance(original, Mapping) and isinstance(redacted, dict):
        keys = _names(original)
        return {
            keys[name]: _restore(original[keys[name]], each)
            for name, each in redacted.items()
            if name in keys
        }
    if isinstance(original, list | tuple) and isinstance(redacted, list):
        return [_restore(*pair) for pair in zip(original, redacted, strict=True)]
    if isinstance(original, Mapping | list | tuple):
        raise TypeError
    return redacted
