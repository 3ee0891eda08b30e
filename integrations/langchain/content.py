"""The parts of a document or a message that a model can read."""

import base64
import hashlib
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from scout_guard.integrations.legacy import WITHHELD, Visit, visit_file

# Block types and keys in LangChain's own format, and in the providers' formats that it passes on.
_FILES = ("file", "input_file", "text-plain", "document", "media")
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "video")
_PAYLOADS = ("base64", "data", "file_data", "url", "image_url")
_SCHEMA = (*_FILES, *_MEDIA, *_PAYLOADS, "type", "text", "content", "json", "id", "mime_type")
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,100};base64,")
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def walk_document(document: Document, visit: Visit, unread: list[str]) -> Document:
    """A list of documents in a prompt is rendered by `repr`, which shows metadata and ids."""
    fields = {"page_content": visit(document.page_content)}
    if document.metadata:
        fields["metadata"] = visit(document.metadata)
    if document.id and not _UUID.fullmatch(document.id):
        fields["id"] = visit(document.id)
    return document.model_copy(update=fields)


def walk_message(message: BaseMessage, visit: Visit, unread: list[str]) -> BaseMessage:
    fields = {"content": _walk_blocks(message.content, visit, unread)}
    if message.name and not isinstance(message, ToolMessage):
        fields["name"] = visit(message.name)
    if isinstance(message, AIMessage):
        fields["tool_calls"] = [call | {"args": visit(call["args"])} for call in message.tool_calls]
    return message.model_copy(update=fields)


def withheld(message: BaseMessage) -> BaseMessage:
    """A stand-in with the same ids, so that it replaces the message and answers its tool call."""
    if isinstance(message, ToolMessage):
        return message.model_copy(update={"content": WITHHELD})
    fields: dict[str, Any] = {"content": WITHHELD, "name": None, "additional_kwargs": {}}
    if isinstance(message, AIMessage):
        fields["tool_calls"] = [call | {"args": {}} for call in message.tool_calls]
    return message.model_copy(update=fields)


def source_of(message: BaseMessage) -> str:
    if isinstance(message, ToolMessage) and message.name:
        return f"tool {message.name}"
    return "user input" if is_from_user(message) else f"{message.type} message"


def role_of(message: BaseMessage) -> str:
    """The role as providers name it. Only `ChatMessage` has one of its own."""
    if isinstance(message, HumanMessage):
        return "user"
    role: str = getattr(message, "role", message.type)
    return {"human": "user", "ai": "assistant", "developer": "system"}.get(role, role)


def is_from_user(message: BaseMessage) -> bool:
    return role_of(message) == "user"


def turn_start(messages: Sequence[BaseMessage]) -> int:
    """Where the user's last message is. What comes before it is history."""
    return max((at for at, message in enumerate(messages) if is_from_user(message)), default=0)


def goal_of(messages: Sequence[BaseMessage]) -> str | None:
    return next((str(each.text) for each in reversed(messages) if is_from_user(each)), None)


def digest(message: BaseMessage) -> bytes:
    """Tells one message from another. A tool's message gets its `id` only once it is in state."""
    identity = message.tool_call_id if isinstance(message, ToolMessage) else message.id
    fields = (message.type, identity, message.name, message.content)
    return hashlib.sha256(repr(fields).encode()).digest()


def _walk_blocks(content: Any, visit: Visit, unread: list[str]) -> Any:
    if isinstance(content, list):
        return [_walk_blocks(block, visit, unread) for block in content]
    if not isinstance(content, dict):
        return visit(content)
    if content.get("type") in _FILES + _MEDIA:
        return _walk_attachment(content, content["type"], visit, unread)
    return {
        _visit_field(key, visit): (
            _walk_blocks(value, visit, unread) if key == "content" else _visit_field(value, visit)
        )
        for key, value in content.items()
    }


def _walk_attachment(
    block: dict[str, Any], kind: str, visit: Visit, unread: list[str]
) -> dict[str, Any]:
    walked = {}
    for key, value in block.items():
        if key == "content":
            value = _walk_blocks(value, visit, unread)
        elif isinstance(value, dict):
            value = _walk_attachment(value, kind, visit, unread)
        elif key in _PAYLOADS and block.get("type") != "text" and (file := _inline_file(value)):
            prefix, data = file
            encoded = visit_file(data, visit) if kind in _FILES else None
            if encoded is None:
                unread.append(kind)
            elif isinstance(value, bytes):
                value = base64.b64decode(encoded)
            else:
                value = prefix + encoded.decode()
        else:
            if key in ("url", "image_url", "file_url", "file_uri", "file_id") or (
                key == "id" and block.get("source_type") == "id"
            ):
                unread.append(kind)  # The provider fetches it.
            value = _visit_field(value, visit)
        walked[_visit_field(key, visit)] = value
    return walked


def _inline_file(value: object) -> tuple[str, bytes] | None:
    """The prefix of a data URL, if any, and the bytes. None if the value is no encoded file."""
    if not isinstance(value, str):
        return ("", value) if isinstance(value, bytes) else None
    prefix = match[0] if (match := _DATA_URL.match(value)) else ""
    encoded = value.removeprefix(prefix).replace("\r", "").replace("\n", "")
    try:
        return prefix, base64.b64decode(encoded, validate=True)
    except ValueError:
        return None


def _visit_field(value: object, visit: Visit) -> Any:
    return value if isinstance(value, str) and value in _SCHEMA else visit(value)
