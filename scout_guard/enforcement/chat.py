"""OpenAI's formats, chat messages and Responses items, to and from `Message`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from scout_guard.enforcement.conversation import Call, Message, Role, unanswered_start
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.history import CheckedConversation, check_conversation
from scout_guard.errors import ConfigurationError

T = TypeVar("T")

_MAPPINGS = (dict, Mapping)  # The first is far quicker to test for.
_ROLES: dict[object, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


def check_messages(enforcer: Enforcer, given: Sequence[T], thread: str | None = None) -> list[T]:
    """A cleaned copy of the messages. It raises the refusal if this turn is blocked."""
    messages = read_messages(given)
    new_from = unanswered_start(messages)
    checked = check_conversation(enforcer, messages, new_from=new_from, thread=thread)
    if refusal := checked.refusal:
        raise refusal
    return write_messages(given, checked)


def read_messages(given: Sequence[object]) -> list[Message]:
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise ConfigurationError("messages is a list of chat messages")
    return [read_message(each) for each in given]


def read_message(given: object) -> Message:
    if isinstance(given, Message):  # From an adapter.
        return given
    fields = _fields(given)
    role, kind = _string(fields, "role"), _string(fields, "type")
    # A framework's own messages would otherwise be read as having no text, and pass as clean.
    is_item = kind == "reasoning" or "content" not in fields
    if role is None and kind is not None and kind != "message" and is_item:
        return _read_item(fields, kind)
    if role is None:
        raise ConfigurationError("each message needs a role, as in OpenAI's format")
    author = _ROLES.get(role, "tool")
    if author == "assistant":
        calls = [_read_call(_fields(call)) for call in fields.get("tool_calls") or ()]
        return Message(author, fields.get("content"), calls=calls)
    if author != "system" and "content" not in fields:
        raise ConfigurationError(
            "a user's or a tool's message needs content, as in OpenAI's format"
        )
    identity = _string(fields, "tool_call_id" if author == "tool" else "id")
    return Message(author, fields.get("content"), identity, _string(fields, "name"))


def write_messages(given: Sequence[T], checked: CheckedConversation) -> list[T]:
    """The given messages, with a copy in the place of each one that changed."""
    written = list(given)
    for at in checked.changed:
        fields, message = dict(_fields(given[at])), checked.messages[at]
        key = "content" if "role" in fields else "output"
        fields[key] = _in_shape(message.content, fields.get(key))
        if message.role == "user" and fields.pop("name", None) and message.name:
            fields["name"] = message.name
        written[at] = cast(T, fields)
    return written


def _read_item(item: Mapping[str, Any], kind: str) -> Message:
    call_id = _string(item, "call_id")
    if kind.endswith("_call_output"):
        return Message("tool", item.get("output"), call_id)
    if not kind.endswith("_call"):
        return Message("assistant")  # Reasoning, and the provider's own records.
    name = _string(item, "name") or kind.removesuffix("_call")
    if namespace := item.get("namespace"):
        name = f"{namespace}.{name}"
    given = (
        item.get("arguments") or item.get("input") or item.get("action") or item.get("operation")
    )
    return Message("assistant", calls=[Call(call_id, name, given or {})])


def _read_call(call: Mapping[str, Any]) -> Call:
    tool = _fields(call.get("function") or call.get("custom") or call)
    arguments = tool.get("arguments") or tool.get("input") or {}
    return Call(_string(call, "id"), _string(tool, "name") or "", arguments)


def _in_shape(content: object, original: object) -> object:
    """A shell's result must stay a list of outputs, even when it is only a notice."""
    first = original[0] if isinstance(original, list) and original else None
    if isinstance(content, str) and isinstance(first, Mapping) and "stdout" in first:
        return [{**first, "stdout": content, "stderr": ""}]
    return content


def _fields(given: object) -> Mapping[str, Any]:
    if isinstance(given, _MAPPINGS):
        return given
    if isinstance(given, BaseModel):  # As the `openai` client returns its replies.
        return given.model_dump(exclude_none=True)
    raise ConfigurationError(f"a message or a call is a dict, not {type(given).__name__}")


def _string(fields: Mapping[str, Any], key: str) -> str | None:
    value = fields.get(key)
    return value if isinstance(value, str) else None
