"""LangChain's documents and messages, to and from the shared model."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config

from scout_guard import Channel, Origin
from scout_guard.enforcement.blocks import read_blocks
from scout_guard.enforcement.conversation import Call, Message, Role
from scout_guard.enforcement.history import CheckedConversation
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.parts import Field, Item, Part, Text

MessageT = TypeVar("MessageT", bound=BaseMessage)

FROM_TOOL = "scout_guard_tool"
"""In `response_metadata`: the tool that added this message, whatever role it gave it."""

OWN_SOURCES: dict[object, Role] = {"summarization": "assistant", "hitl_interrupt_decision": "user"}
"""The `lc_source` of LangChain's own messages, and whose words each holds. It can be forged."""

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("human", "user", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("system", "developer", "SystemMessageChunk"), "system"),
}
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def read_message(message: BaseMessage) -> Message:
    fields = vars(message)  # `getattr` is slow for a field that a model lacks.
    role = _ROLES.get(fields.get("role", message.type), "tool")
    if role == "assistant":
        calls = [Call(c["id"], c["name"], c["args"]) for c in fields.get("tool_calls", ())]
        return Message(role, message.content, message.id, None, calls)
    if FROM_TOOL in message.response_metadata:
        return Message("tool", message.content, message.id, message.response_metadata[FROM_TOOL])
    if role == "user" and (source := source_of(message)) and source not in OWN_SOURCES:
        role = "tool"  # A notification, such as a background task's result.
    return Message(role, message.content, fields.get("tool_call_id", message.id), message.name)


def source_of(message: BaseMessage) -> str | None:
    source = message.additional_kwargs.get("lc_source")
    return source if isinstance(source, str) else None


def write_messages(given: Sequence[MessageT], checked: CheckedConversation) -> list[MessageT]:
    """Copies keep their ids, so that each replaces its original and answers its tool call."""
    written = list(given)
    for at in checked.changed:
        cleaned = checked.messages[at]
        name = {"name": cleaned.name} if cleaned.role == "user" else {}
        written[at] = given[at].model_copy(update={"content": cleaned.content, **name})
    return written


def message_item(message: BaseMessage, origin: Origin, channel: Channel, goal: str | None) -> Item:
    """A message outside a conversation, where its role says nothing about who wrote it."""
    parts = read_blocks(message.content, ("content",))
    if message.name and message.type != "tool":
        parts.append(Field(("name",), message.name))
    calls = enumerate(getattr(message, "tool_calls", ()))
    parts += [Field(("tool_calls", at, "args"), call["args"]) for at, call in calls]
    return Item(message, parts, origin, channel, goal)


def withheld(message: BaseMessage) -> BaseMessage:
    fields: dict[str, Any] = {"content": WITHHELD}
    if message.type != "tool":
        fields |= {"name": None, "additional_kwargs": {}}
    if calls := getattr(message, "tool_calls", None):
        fields["tool_calls"] = [call | {"args": {}} for call in calls]
    return message.model_copy(update=fields)


def document_item(document: Document, channel: Channel, goal: str | None) -> Item:
    """A list of documents in a prompt is rendered by `repr`, which shows metadata and ids."""
    parts: list[Part] = [Text(("page_content",), document.page_content)]
    if document.metadata:
        parts.append(Field(("metadata",), document.metadata))
    name = document.metadata.get("source") or document.id
    if document.id and not _UUID.fullmatch(document.id):
        parts.append(Field(("id",), name := document.id))
    origin = Origin("document", document=str(name) if name else None, thread=current_thread())
    return Item(document, parts, origin, channel, goal)


def current_thread() -> str | None:
    configurable = (var_child_runnable_config.get() or {}).get("configurable", {})
    thread = configurable.get("thread_id", configurable.get("session_id"))
    return None if thread is None else str(thread)
