"""Content as the parts that a model can read, each with its path in the caller's own object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel

from scout_guard.enforcement.reports import Origin
from scout_guard.inputs import Channel

Path = tuple[Any, ...]
"""Keys, indexes and attribute names that lead to a part."""

KEYS = None
"""The last step of a path that leads to a mapping's keys, not to one of its values."""

_LONGEST_NAME = 24


@dataclass(frozen=True, slots=True)
class Text:
    """The body of a document, or a text block."""

    path: Path
    value: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Field:
    """Any nest of dicts and lists, such as metadata. Other objects in it are read as `str`."""

    path: Path
    value: object = field(repr=False)


@dataclass(frozen=True, slots=True)
class File:
    """A block that holds a file, or a picture, a sound or a reference to a file."""

    path: Path
    kind: str
    data: bytes | None = field(default=None, repr=False)
    """None if there is nothing that a guard could read."""
    text_type: str = "text"
    """The `type` of a text block that can take this block's place."""

    def text_block(self, text: str) -> dict[str, str]:
        return {"type": self.text_type, "text": text}


Part = Text | Field | File


@dataclass(frozen=True, slots=True)
class Item:
    """Something on its way to the model. It gets one verdict and at most one report."""

    content: Any = field(repr=False)
    parts: Sequence[Part]
    origin: Origin
    channel: Channel = "data"
    goal: str | None = field(default=None, repr=False)

    @classmethod
    def whole(
        cls, content: object, origin: Origin, channel: Channel = "data", goal: str | None = None
    ) -> Self:
        """An item of one part: a string, or any nest of dicts and lists."""
        return cls(content, [Field((), content)], origin, channel, goal)


def with_replacements(content: Any, replacements: Mapping[Path, object]) -> Any:
    """A copy with new values at these paths. All that did not change is shared."""
    if not replacements:
        return content
    if () in replacements:
        return replacements[()]
    below: dict[Any, dict[Path, object]] = {}
    for path, value in replacements.items():
        below.setdefault(path[0], {})[path[1:]] = value
    if isinstance(content, BaseModel):
        fields = {key: with_replacements(getattr(content, key), below[key]) for key in below}
        return content.model_copy(update=fields)
    copy: Any = dict(content) if isinstance(content, Mapping) else list(content)
    for key in below:
        copy[key] = with_replacements(content[key], below[key])
    return copy


def is_name(key: object) -> bool:
    """Whether a key is too short and plain to say anything."""
    return isinstance(key, str) and key.isidentifier() and len(key) <= _LONGEST_NAME


def path_name(path: Path) -> str:
    """A path for a report. Keys are scanned text too, so any but a plain name shows as `*`."""
    steps = (f"[{k}]" if isinstance(k, int) else f".{k}" if is_name(k) else ".*" for k in path)
    return "".join(steps).removeprefix(".")
