"""What a guarded agent does in each turn of a run: list tools, call the model, vet its calls."""

from collections.abc import Sequence
from typing import Any

from agents import ModelResponse, RunContextWrapper, Tool, TResponseInputItem

from scout_guard import Report
from scout_guard.enforcement.chat import read_messages, write_messages
from scout_guard.enforcement.conversation import Call, Message, tool_name, unanswered_start
from scout_guard.enforcement.definitions import ToolDefinition, check_definitions
from scout_guard.enforcement.enforcer import Enforcer, first_refusal
from scout_guard.enforcement.history import check_conversation, vouch_for
from scout_guard.enforcement.tool_calls import check_call, notice
from scout_guard.integrations.openai_agents.guardrails import current_thread
from scout_guard.integrations.openai_agents.tools import guarded_tool, has_third_party_definition


class GuardedRun:
    """Its methods block, so hooks call them off the event loop."""

    def __init__(self, enforcers: Sequence[Enforcer]) -> None:
        self._enforcers = enforcers
        self._asks = any(each.options.call_action == "ask" for each in enforcers)
        self._definitions: list[ToolDefinition] = []
        self._history: list[Message] = []
        self._rejections: list[Message] = []
        self._notices: dict[str | None, str] = {}
        self._approvals: list[tuple[Any, object]] = []
        """This turn's tools that have an approval step, each with its own `needs_approval`."""

    def guard_tools(self, given: Sequence[Tool]) -> list[Tool]:
        """Guarded copies of the tools that the model may see, made anew for each turn."""
        shown = {id(t): ToolDefinition.of(t) for t in given if has_third_party_definition(t)}
        for enforcer in self._enforcers:
            reports = check_definitions(enforcer, list(shown.values()), current_thread())
            if refusal := first_refusal(reports):
                raise refusal
            pairs = zip(shown.items(), reports, strict=True)
            shown = dict(entry for entry, report in pairs if report.status == "passed")
        self._definitions = list(shown.values())
        kept = [tool for tool in given if id(tool) in shown or not has_third_party_definition(tool)]
        tools = [guarded_tool(tool, self._enforcers, self._notices.get) for tool in kept]
        for tool, original in zip(tools, kept, strict=True):
            if tool is not original and hasattr(tool, "needs_approval"):
                self._approvals.append((tool, tool.needs_approval))
                # Until `check_calls` says otherwise, so that a saved run that is resumed with a
                # question still open does not run the call.
                tool.needs_approval = self._asks or tool.needs_approval
        return tools

    def clean_input(
        self, context: RunContextWrapper[Any], items: list[TResponseInputItem], policy: str | None
    ) -> None:
        """Clean the list in place. It is made for this one model call, and its items are kept."""
        for enforcer in self._enforcers:
            messages = self._with_rejections(context, read_messages(items), enforcer)
            checked = check_conversation(enforcer, messages, policy=policy, thread=current_thread())
            if refusal := checked.refusal:
                raise refusal
            items[:] = write_messages(items, checked)
        # If the provider keeps the conversation, a later turn's input is only what is new.
        is_whole = any(message.is_request for message in checked.messages)
        self._history = [*([] if is_whole else self._history), *checked.messages]

    def check_calls(self, response: ModelResponse) -> None:
        messages = read_messages(response.output)
        statuses: dict[str, set[str]] = {}
        for call in (call for message in messages for call in message.calls):
            self._notices.pop(call.id, None)
            for report in self._check_call(call):
                statuses.setdefault(call.name, set()).add(report.status)
                if report.status == "refused":
                    self._notices[call.id] = notice(report)
        self._history += messages
        for tool, own_setting in self._approvals:
            found = set().union(*(statuses.get(name, ()) for name in _call_names(tool)))
            # Nobody is asked to approve what will not run anyway.
            tool.needs_approval = "asked" in found or (found != {"refused"} and own_setting)
        self._approvals.clear()

    def _check_call(self, call: Call) -> list[Report]:
        can_ask = any(call.name in _call_names(tool) for tool, _ in self._approvals)
        history, definitions, thread = self._history, self._definitions, current_thread()
        return [
            check_call(enforcer, call, history, definitions, thread=thread, can_ask=can_ask)
            for enforcer in self._enforcers
        ]

    def _with_rejections(
        self, context: RunContextWrapper[Any], messages: list[Message], enforcer: Enforcer
    ) -> list[Message]:
        """What answers a call that a reviewer rejected is the reviewer's words, not a tool's."""
        for at in range(unanswered_start(messages), len(messages)):
            message = messages[at]
            name = tool_name(messages, at) if message.role == "tool" else None
            if name and message.id and context.is_tool_approved(name, message.id) is False:
                self._rejections.append(message)
                vouch_for(enforcer, message)
        return [
            each._replace(role="user", is_vouched=True) if each in self._rejections else each
            for each in messages
        ]


def _call_names(tool: Tool) -> set[str]:
    """What a call to the tool may be named: a built-in kind's call has only its type."""
    names = (getattr(tool, attribute, None) for attribute in ("qualified_name", "name", "type"))
    return {name for name in names if isinstance(name, str)}
