"""Applies `on_call` to what `Guard.check_call` finds."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from scout_guard.enforcement.conversation import Call, Message, text_of, tool_name
from scout_guard.enforcement.definitions import ToolDefinition
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.history import file_text
from scout_guard.enforcement.notices import NOT_RUN, REFUSED
from scout_guard.enforcement.reports import Origin, Report, Status
from scout_guard.errors import ScoutGuardError

_STATUSES: dict[str, Status] = {"refuse": "refused", "ask": "asked", "monitor": "passed"}


def check_call(
    enforcer: Enforcer,
    call: Call,
    messages: Sequence[Message],
    definitions: Sequence[ToolDefinition] = (),
    *,
    thread: str | None = None,
    can_ask: bool = True,
) -> Report:
    """Whether a call may run: its `status` is "passed", "refused" or "asked".

    Args:
        messages: As the model saw them.
        definitions: Of the tools that the model was shown.
        can_ask: Whether there is an approval step. If not, a call to ask about is refused.
    """
    options = enforcer.options
    # An approval step runs its hook again when it resumes, and must find the same question.
    key = (thread, call.id, call.name, repr(call.arguments))
    if can_ask and (asked := enforcer.memory.get(key)):
        return asked
    origin = Origin("call", call.name, call.id, thread=thread)
    action, status = options.action_on("data"), _STATUSES[options.call_action]
    if status == "asked" and not can_ask:
        status = "refused"
    chat = list(_as_chat(enforcer, messages))
    tools = [_as_mcp(enforcer, definition) for definition in definitions]
    try:
        result = enforcer.scanner.check_call(
            call.name, _arguments(call), [message for _, message in chat], tools=tools
        )
    except ScoutGuardError as error:
        report = Report(origin, "data", action, status, error=type(error)(*error.args))
    else:
        if result.allowed:
            return Report(origin, "data", action, "passed", call=result)
        report = Report(origin, "data", action, status, call=result)
    enforcer.report(report)
    if status == "asked" and thread and call.id:
        enforcer.memory.put(key, report)
    return report


def notice(report: Report) -> str:
    """What the model reads in place of the result of a call that did not run."""
    return REFUSED if report.call else NOT_RUN


def question(report: Report) -> str:
    """What a reviewer is told."""
    if report.call:
        return f"This {report.source} seems to come from third-party text, not from the user."
    return f"This {report.source} could not be checked."


def _as_chat(enforcer: Enforcer, messages: Sequence[Message]) -> Iterator[tuple[int, Any]]:
    """Chat messages of plain text, each with the index of the message that it stands for."""
    trusted = enforcer.options.trusted_tools
    for at, message in enumerate(messages):
        role, content = message.role, message.content
        if role == "assistant":
            calls = [_as_chat_call(call) for call in message.calls]
            yield at, {"role": role, "content": text_of(content), "tool_calls": calls}
            continue
        files = "" if isinstance(content, str) else file_text(enforcer, message)
        text = "\n".join(filter(None, (text_of(content), files)))
        if role == "tool" and not (trusted and tool_name(messages, at) in trusted):
            yield at, {"role": role, "content": text, "tool_call_id": message.id}
        elif role == "user" and not isinstance(content, str):
            yield at, {"role": role, "content": message.typed_text}
        else:
            yield at, {"role": "user" if role == "user" else "system", "content": text}


def _as_chat_call(call: Call) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _as_mcp(enforcer: Enforcer, tool: ToolDefinition) -> dict[str, Any]:
    named = {"name": tool.name, "annotations": tool.annotations}
    if enforcer.options.trusted_definitions.get(tool.name) == tool.digest:
        return named  # What it asks for counts as the operator's wish.
    return named | {"description": tool.description, "inputSchema": tool.parameters}


def _arguments(call: Call) -> dict[str, Any]:
    if not isinstance(call.arguments, str):
        return dict(call.arguments)
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(call.arguments), dict):
            return parsed
    return {"input": call.arguments}
