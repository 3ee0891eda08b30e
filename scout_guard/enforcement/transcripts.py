"""Messages and tool definitions as the plain text that the check of a call takes."""

import json
from collections.abc import Iterable, Iterator, Sequence

from scout_guard.calls.transcript import Tool, Turn
from scout_guard.enforcement.blocks import is_typed, read_blocks
from scout_guard.enforcement.bundles import Bundle
from scout_guard.enforcement.conversation import Call, Message, text_of
from scout_guard.enforcement.definitions import ToolDefinition
from scout_guard.enforcement.parts import Field, File
from scout_guard.enforcement.recent import Recent
from scout_guard.reading.payloads import Payload, open_payload


def turns_of(messages: Sequence[Message], memory: Recent[Payload]) -> Iterator[Turn]:
    calls: dict[str | None, Call] = {}
    for at, message in enumerate(messages):
        content = message.content
        if message.role == "tool":
            call = calls.get(message.id) or Call(None, message.name or "", "")
            text, is_unread = _third_party_text(content, memory)
            yield Turn(at, "tool", text, call.name, _as_json(call.arguments), is_unread)
        elif message.role == "user" and not isinstance(content, str):
            if message.is_request:
                yield Turn(at, "user", message.typed_text)
            if attached := [block for _, block in message.blocks() if not is_typed(block)]:
                text, is_unread = _third_party_text(attached, memory)
                yield Turn(at, "tool", text, is_unread=is_unread)
        else:
            calls |= {call.id: call for call in message.calls}
            yield Turn(at, message.role, "" if content is None else text_of(content))


def tools_of(definitions: Iterable[object], memory: Recent[Tool]) -> Iterator[Tool]:
    for definition in map(ToolDefinition.of, definitions):
        shown, hints = definition.shown, definition.annotations
        may_change = hints.get("readOnlyHint") is False or hints.get("destructiveHint") is True
        key = (Tool, repr(shown), may_change)
        if (tool := memory.get(key)) is None:
            tool = Tool(definition.name, Bundle([Field((), shown)]).text, may_change)
            memory.put(key, tool, 2 * len(tool.text))
        yield tool


def _as_json(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments, skipkeys=True, default=str)


def _third_party_text(content: object, memory: Recent[Payload]) -> tuple[str, bool]:
    """With the text of its files, and whether one of them is a document that cannot be read."""
    if isinstance(content, str):
        return content, False
    texts, is_unread = [text_of(content)], False
    for part in read_blocks(content):
        if isinstance(part, File) and part.data is not None:
            if (payload := memory.get(part.data)) is None:
                payload = open_payload(part.data)
                memory.put(part.data, payload, len(part.data) + len(payload.text))
            texts.append(payload.text)
            is_unread |= any(is_document for _, is_document in payload.unread)
    return "\n".join(filter(None, texts)), is_unread
