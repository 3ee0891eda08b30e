"""Guards one tool call, for agents and graphs alike: its definition, the call, and the result."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar
from uuid import uuid4

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from scout_guard import Origin, Report, ScoutGuardError
from scout_guard.enforcement.conversation import Call, goal_of
from scout_guard.enforcement.definitions import ToolDefinition, check_definitions
from scout_guard.enforcement.enforcer import Enforcer, first_refusal
from scout_guard.enforcement.history import check_result, vouch_for
from scout_guard.enforcement.notices import NOT_RUN
from scout_guard.enforcement.recent import Recent
from scout_guard.enforcement.tool_calls import check_call, notice, question
from scout_guard.integrations.langchain import convert
from scout_guard.integrations.langchain.provenance import Provenance, edit_notice, is_own_tool
from scout_guard.integrations.langchain.readings import Readings
from scout_guard.integrations.langchain.watcher import Watcher, watching
from scout_guard.runtime.threads import off_loop

ToolT = TypeVar("ToolT")
OnBlock = Callable[[BaseMessage, ScoutGuardError], BaseMessage]
"""Gets the stand-in for a blocked result. It raises, or marks the message to raise later."""


class ToolGuard:
    def __init__(
        self, enforcer: Enforcer, on_block: OnBlock, messages_key: str = "messages"
    ) -> None:
        self.enforcer, self.on_block, self.messages_key = enforcer, on_block, messages_key
        self.provenance = Provenance(enforcer)
        self.readings = Readings(self.provenance)
        self._definitions: Recent[ToolDefinition] = Recent()

    def shown(self, tools: Sequence[ToolT]) -> tuple[list[ToolT], ScoutGuardError | None]:
        """The tools that a model may see, and what to raise if one was blocked."""
        others = [tool for tool in tools if not is_own_tool(tool)]
        definitions = [self.definition(tool) for tool in others]
        reports = check_definitions(self.enforcer, definitions, convert.current_thread())
        hidden = {id(t) for t, r in zip(others, reports, strict=True) if r.status != "passed"}
        return [tool for tool in tools if id(tool) not in hidden], first_refusal(reports)

    def definition(self, tool: object) -> ToolDefinition:
        if not isinstance(tool, BaseTool) or not isinstance(tool.args_schema, type):
            return ToolDefinition.of(tool)
        key = (tool.name, tool.description, tool.args_schema)  # Its JSON schema is slow to make.
        if not (definition := self._definitions.get(key)):
            self._definitions.put(key, definition := ToolDefinition.of(tool), 10_000)
        return definition

    def wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        call = _GuardedCall(self, request)
        if answer := call.check():
            return answer
        with call.running():
            call.result = handler(request)
        return call.cleaned()

    async def awrap(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        call = _GuardedCall(self, request)
        if answer := await off_loop(call.check):
            return answer
        with call.running():
            call.result = await handler(request)
        return await off_loop(call.cleaned)


class _GuardedCall:
    def __init__(self, guard: ToolGuard, request: ToolCallRequest) -> None:
        self._guard, self._enforcer, self._request = guard, guard.enforcer, request
        given, state = request.tool_call, request.state
        self._call, self._thread = (
            Call(given["id"], given["name"], given["args"]),
            convert.current_thread(),
        )
        if isinstance(state, list):
            state = {guard.messages_key: state}
        self._state: Mapping[str, Any] = state if isinstance(state, Mapping) else vars(state)
        self._history = _as_messages(self._state.get(guard.messages_key))
        self._messages = guard.readings.read(self._history, self._state).messages
        self._is_trusted = self._call.name in self._enforcer.options.trusted_tools
        self._watcher = Watcher(self._enforcer, self._messages, self._thread, self._is_trusted)
        self.result: Any = None

    def check(self) -> BaseMessage | None:
        """The answer to give in the tool's place, if it may not run."""
        tool, call = self._request.tool, self._call
        if is_own_tool(tool) or call.id in (self._state.get("hitl_edited_tool_calls") or ()):
            return None  # In the second case, what runs is a reviewer's own call.
        if tool and not self._guard.shown([tool])[0]:
            return self._answer(NOT_RUN)
        shown, _ = self._guard.shown(self._request.runtime.tools)
        definitions = [self._guard.definition(each) for each in shown if not is_own_tool(each)]
        report = check_call(self._enforcer, call, self._messages, definitions, thread=self._thread)
        if report.status == "asked":
            return self._ask(report)
        return self._answer(notice(report)) if report.status == "refused" else None

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with watching(self._watcher):
                yield
        except Exception:
            if not self._watcher.notice:
                raise

    def cleaned(self) -> Any:
        if stopped := self._watcher.notice:
            answer, refusal = self._answer(stopped), self._watcher.refusal
            return self._guard.on_block(answer, refusal) if refusal else answer
        return self._clean(self.result)

    def _ask(self, report: Report) -> BaseMessage | None:
        """Pause as `HumanInTheLoopMiddleware` does, so that the same clients can answer."""
        name, arguments = self._call.name, self._call.arguments
        request = {
            "action_requests": [{"name": name, "args": arguments, "description": question(report)}],
            "review_configs": [{"action_name": name, "allowed_decisions": ["approve", "reject"]}],
        }
        match interrupt(request):
            case {"decisions": [{"type": "approve"}]}:
                return None
            case {"decisions": [{"type": "reject", "message": str(reason)}]} if reason:
                answer = self._answer(f"The user rejected this call: {reason}")
                self._guard.provenance.expect(answer, "user")
                return answer
        return self._answer(notice(report))

    def _answer(self, text: str) -> BaseMessage:
        call = self._call
        return ToolMessage(
            text, tool_call_id=call.id, name=call.name, id=str(uuid4()), status="error"
        )

    def _clean(self, result: Any) -> Any:
        if isinstance(result, list):
            return [self._clean(each) for each in result]
        if isinstance(result, BaseMessage):
            return self._clean_message(result)
        key = self._guard.messages_key
        if isinstance(result, Command) and (messages := _messages_in(result, key)):
            cleaned = self._clean(messages)
            is_dict = isinstance(result.update, dict)
            return replace(
                result, update={**(result.update or {}), key: cleaned} if is_dict else cleaned
            )
        return result

    def _clean_message(self, message: BaseMessage) -> BaseMessage:
        if message.type == "remove" or (message.id and message in self._history):
            return message  # A handoff repeats the history.
        message = message.model_copy(update={"id": message.id or str(uuid4())})
        if is_own_tool(self._request.tool):
            self._guard.provenance.expect(message, "assistant")
            return message
        if self._watcher.call is None and convert.source_of(message) in convert.OWN_SOURCES:
            return message  # A reviewer answered, and the tool never ran.
        if isinstance(message, ToolMessage):
            cleaned, refusal = self._clean_result(message)
        else:
            cleaned, refusal = self._clean_added(message)
        return self._guard.on_block(cleaned, refusal) if refusal else cleaned

    def _clean_result(self, message: ToolMessage) -> tuple[BaseMessage, ScoutGuardError | None]:
        ran = self._watcher.call or self._call
        made = next((m.calls for m in reversed(self._messages) if m.calls), [ran])
        is_edited = message.tool_call_id == ran.id and ran not in made
        lead = self._edit_notice(message) if is_edited else None
        output = message.content[len(lead) :] if lead else message.content
        result = convert.read_message(message)._replace(content=output, name=ran.name)
        goal = goal_of(self._messages)
        checked = check_result(self._enforcer, result, goal=goal, thread=self._thread)
        content = checked.messages[0].content
        if lead:
            is_alike = type(lead) is type(content)
            content = lead + (content if is_alike else [{"type": "text", "text": content}])
        cleaned = message.model_copy(update={"content": content})
        if is_edited:  # If the reviewer's middleware is listed first, its notice is yet to come.
            self._guard.provenance.expect(cleaned, "tool")
        return cleaned, checked.refusal

    def _edit_notice(self, message: ToolMessage) -> Any:
        output = self._watcher.output
        is_command = isinstance(output, Command)
        outputs = _messages_in(output, self._guard.messages_key) if is_command else [output]
        notices = (edit_notice(message.content, getattr(each, "content", None)) for each in outputs)
        return next(filter(None, notices), None)

    def _clean_added(self, message: BaseMessage) -> tuple[BaseMessage, ScoutGuardError | None]:
        """A message that a tool adds is the tool's, whatever role it has."""
        name, refusal = self._call.name, None
        origin = Origin("tool", name, self._call.id, thread=self._thread)
        message.response_metadata = {**message.response_metadata, convert.FROM_TOOL: name}
        if self._is_trusted:
            self._enforcer.skip(origin)
        else:
            channel = self._enforcer.options.tool_channels.get(name, "data")
            item = convert.message_item(message, origin, channel, goal_of(self._messages))
            [outcome] = self._enforcer.check([item])
            message = convert.withheld(message) if outcome.status == "withheld" else outcome.content
            refusal = outcome.report.refusal
        vouch_for(self._enforcer, convert.read_message(message))
        return message, refusal


def _messages_in(command: Command[Any], key: str) -> list[BaseMessage]:
    update = command.update
    if isinstance(update, list) and all(isinstance(each, BaseMessage) for each in update):
        return update  # For a graph whose state is a list of messages.
    return _as_messages(update.get(key) if isinstance(update, dict) else None)


def _as_messages(given: object) -> list[BaseMessage]:
    if isinstance(given, BaseMessage | str | dict):
        given = [given]
    return convert_to_messages(given) if isinstance(given, list | tuple) else []
