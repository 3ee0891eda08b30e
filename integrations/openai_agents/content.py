"""Reads the text out of a message's or a tool result's content, and writes an outcome back."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

from scout_guard.integrations.legacy import WITHHELD, Item, Outcome
from scout_guard.reading.files import decode_bytes

Part = Mapping[str, Any]

_TEXT_FIELDS = ("text", "filename", "stdout", "stderr")


def is_typed(part: Part) -> bool:
    """Whether a part of a user's message is their own words, and not an attachment."""
    return "text" in part


class Content:
    """A string or a list of parts. Only the parts that `select` accepts are read or replaced."""

    def __init__(self, value: Any, select: Callable[[Part], bool] = lambda _: True) -> None:
        self._value = value
        self._parts = _as_parts(value)
        self._selected = [index for index, part in enumerate(self._parts) if select(part)]
        self._texts: list[tuple[int, str]] = []
        self._unread: list[str] = []
        for index in self._selected:
            self._read(index, self._parts[index])

    def __bool__(self) -> bool:
        """Whether there is anything to check or to report."""
        return bool(self._unread) or any(text != WITHHELD for _, text in self._texts)

    @property
    def text(self) -> str:
        return "\n".join(text for _, text in self._texts)

    def item(self, source: str) -> Item:
        texts = [text for _, text in self._texts]
        return Item(texts if len(texts) > 1 else self.text, source, tuple(self._unread))

    def after(self, outcome: Outcome) -> Any:
        """The value as it may go to the model, in the shape that it came in."""
        if outcome.status == "passed" or not self._texts:
            return self._value
        if isinstance(self._value, str):
            return outcome.content
        parts = list(self._parts)
        if outcome.status == "withheld":
            first, *others = self._selected
            parts[first] = _with_text(parts[first], WITHHELD)
            return [part for index, part in enumerate(parts) if index not in others]
        redacted = [outcome.content] if isinstance(outcome.content, str) else outcome.content
        pairs = list(zip(self._texts, redacted, strict=True))
        for changed in {index for (index, old), new in pairs if new != old}:
            text = "\n".join(new for (index, _), new in pairs if index == changed)
            parts[changed] = _with_text(parts[changed], text)
        return parts

    def _read(self, index: int, part: Part) -> None:
        body = _file_text(part.get("file_data"))
        self._texts += [(index, text) for text in (*map(part.get, _TEXT_FIELDS), body) if text]
        if body is None and not is_typed(part) and "stdout" not in part:
            self._unread.append(str(part.get("type")).removeprefix("input_"))


def _as_parts(value: Any) -> list[Part]:
    if isinstance(value, str):
        return [{"type": "input_text", "text": value}]
    return [value] if isinstance(value, Mapping) else list(value or ())


def _file_text(data: str | None) -> str | None:
    """The text of an inline file, which is base64 with or without a `data:` prefix."""
    if not data:
        return None
    encoded = data.partition(",")[2] if data.startswith("data:") else data
    try:
        return decode_bytes(base64.b64decode("".join(encoded.split()), validate=True))
    except ValueError:
        return data  # Not base64, so it is read as it stands.


def _with_text(part: Part, text: str) -> Part:
    if "stdout" in part:
        return {**part, "stdout": text, "stderr": ""}
    return {"type": "input_text", "text": text}
