"""Middleware for `create_agent`.

Raising from a hook would leave the rejected text, or an unanswered tool call, in the checkpoint,
and retry middleware would catch it. So a hook withholds and marks the blocked message, the agent
jumps to its end, and `after_agent` raises once the clean state is saved.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import takewhile
from typing import Annotated, Any, NotRequired, Unpack
from uuid import uuid4

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.runtime import Runtime

from scout_guard import Guard, InjectionDetected, InputTooLarge, Origin, ScanFailed, ScoutGuardError
from scout_guard.enforcement.conversation import turn_start
from scout_guard.enforcement.history import check_conversation
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.options import Keywords
from scout_guard.integrations.defaults import make_enforcer
from scout_guard.integrations.langchain import convert
from scout_guard.integrations.langchain.provenance import STATE_KEY, Records
from scout_guard.integrations.langchain.tools import ToolGuard
from scout_guard.integrations.langchain.watcher import watching
from scout_guard.runtime.threads import off_loop

_Update = dict[str, Any] | None

_MARK = "scout_guard_blocked"
_ERRORS = {error.__name__: error for error in (InjectionDetected, InputTooLarge, ScanFailed)}


class _State(AgentState[Any]):
    scout_guard_own: NotRequired[Annotated[Records, PrivateStateAttr]]


class GuardMiddleware(AgentMiddleware[_State, Any, Any]):
    """Checks the user's input, and every tool's definition, calls, results and errors.

    Args:
        blocked_reply: The agent's answer to a blocked turn. Without it, the run raises.
    """

    state_schema = _State

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        blocked_reply: str | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        self._enforcer = make_enforcer(guard, **options)
        self._tool_guard = ToolGuard(self._enforcer, _marked)
        self._provenance = self._tool_guard.provenance
        self._readings = self._tool_guard.readings
        self._blocked_reply = blocked_reply

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        """Input is checked before any other middleware's `before_model`, such as a summariser's."""
        return self._check_state(state, is_input=True)

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return await off_loop(lambda: self.before_agent(state, runtime))

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return self._check_state(state, is_input=False)

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: _State, runtime: Runtime[Any]) -> _Update:
        return await off_loop(lambda: self.before_model(state, runtime))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        """Checks the tools, and catches what other middleware added after `before_model`."""
        if isinstance(checked := self._check_request(request), AIMessage):
            return checked
        with watching(None):  # As a sub-agent, it follows its own options and not its parent's.
            return self._note_answers(handler(checked))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | AIMessage:
        if isinstance(checked := await off_loop(lambda: self._check_request(request)), AIMessage):
            return checked
        with watching(None):
            return self._note_answers(await handler(checked))

    def after_model(self, state: _State, runtime: Runtime[Any]) -> None:
        """No tool has run yet, so an error that answers a call is some middleware's own."""
        for message in takewhile(lambda each: each.type == "tool", reversed(state["messages"])):
            if getattr(message, "status", None) == "error" and not convert.source_of(message):
                self._provenance.expect(message, "assistant")

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        return self._tool_guard.wrap(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await self._tool_guard.awrap(request, handler)

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> _Update:
        records = self._readings.read(state["messages"], state).records
        self._readings.forget(state["messages"])
        if not (blocked := _blocked(state["messages"])):
            return _saved(records, state) or None
        if self._blocked_reply is not None:
            return {"messages": [AIMessage(self._blocked_reply)]}
        message = convert.read_message(blocked)
        kind = {"user": "user input", "tool": "tool"}.get(message.role, "the model's input")
        error = _ERRORS.get(blocked.response_metadata[_MARK], ScanFailed)
        raise error(f"the turn was blocked at {Origin(kind, message.name)}")

    def _check(
        self, given: Sequence[BaseMessage], state: Mapping[str, Any], *, is_input: bool = False
    ) -> tuple[list[Any], Records]:
        """The messages that may go on, with those that block this turn marked."""
        reading = self._readings.read(given, state, is_input=is_input)
        start, thread = len(reading.checked), convert.current_thread()
        checked = check_conversation(self._enforcer, reading.messages, start=start, thread=thread)
        written = convert.write_messages(given, checked)
        for at in checked.blocked:
            if at >= turn_start(checked.messages) and (refusal := checked.refusal_since(at)):
                written[at] = _marked(written[at], refusal)
        self._readings.keep(written, reading._replace(messages=checked.messages))
        return written, reading.records

    def _check_state(self, state: _State, *, is_input: bool) -> _Update:
        before = state["messages"]
        after, records = self._check(before, state, is_input=is_input)
        update = _saved(records, state)
        if changed := [new for old, new in zip(before, after, strict=True) if new is not old]:
            update["messages"] = changed
        return (update | {"jump_to": "end"} if _blocked(after) else update) or None

    def _check_request(self, request: ModelRequest[Any]) -> ModelRequest[Any] | AIMessage:
        """The request as it may go on, or the answer that ends the turn."""
        messages, _ = self._check(request.messages, request.state)
        if blocked := _blocked(messages):
            return AIMessage(WITHHELD, response_metadata={_MARK: blocked.response_metadata[_MARK]})
        tools, refusal = self._tool_guard.shown(request.tools)
        if refusal:
            return _marked(AIMessage(WITHHELD), refusal)
        return request.override(messages=messages, tools=tools)

    def _note_answers(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """The agent answers a call for structured output itself, with the model's own words."""
        for message in response.result:
            if isinstance(message, ToolMessage):
                message.id = message.id or str(uuid4())
                self._provenance.expect(message, "assistant")
        return response


def _marked(message: convert.MessageT, refusal: ScoutGuardError) -> convert.MessageT:
    metadata = {**message.response_metadata, _MARK: type(refusal).__name__}
    return message.model_copy(update={"response_metadata": metadata})


def _blocked(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    """A marked message in this turn."""
    for message in reversed(messages):
        if _MARK in message.response_metadata:
            return message
        if convert.read_message(message).role == "user":
            break
    return None


def _saved(records: Records, state: Mapping[str, Any]) -> dict[str, Any]:
    return {} if records == (state.get(STATE_KEY) or {}) else {STATE_KEY: records}
