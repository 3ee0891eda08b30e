"""Applies `on_call` to what `Guard.check_call` finds."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from scout_guard.enforcement.conversation import Call, Message, tool_name
from scout_guard.enforcement.definitions import ToolDefinition
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.notices import NOT_RUN, REFUSED
from scout_guard.enforcement.options import Options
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
    asked: Report | None = enforcer.memory.get(key)
    if asked and can_ask:
        return asked
    origin = Origin("call", call.name, call.id, thread=thread)
    action, status = options.action_on("data"), _STATUSES[options.call_action]
    if status == "asked" and not can_ask:
        status = "refused"
    chat, tools = _with_trust(options, messages, definitions)
    try:
        result = enforcer.scanner.check_call(call.name, arguments_of(call), chat, tools=tools)
    except ScoutGuardError as error:
        report = Report(origin, "data", action, status, error=type(error)(*error.args))
    else:
        status = "passed" if result.allowed else status
        report = Report(origin, "data", action, status, call=result)
        if result.allowed and not result.uncertain:
            return report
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


def _with_trust(
    options: Options, messages: Sequence[Message], definitions: Sequence[ToolDefinition]
) -> tuple[list[Message], list[ToolDefinition]]:
    """What a trusted tool or definition asks for counts as the operator's wish."""
    chat = list(messages)
    for at, message in enumerate(messages if options.trusted_tools else ()):
        if message.role == "tool" and tool_name(messages, at) in options.trusted_tools:
            chat[at] = message._replace(role="system")
    tools = [
        ToolDefinition(each.name, annotations=each.annotations)
        if options.trusts(each.name, each.digest)
        else each
        for each in definitions
    ]
    return chat, tools


def arguments_of(call: Call) -> dict[str, Any]:
    if not isinstance(call.arguments, str):
        return dict(call.arguments)
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(call.arguments), dict):
            return parsed
    return {"input": call.arguments}
