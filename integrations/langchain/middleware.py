"""Middleware for `create_agent`.

Raising from a hook would leave the rejected text, or an unanswered tool call, in the checkpoint,
and retry middleware would catch it. So a hook withholds and marks the blocked message, the agent
jumps to its end, and `after_agent` raises once the clean state is saved.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langgraph.runtime import Runtime
from langgraph.types import Command

from scout_guard import Action, Guard, InjectionDetected, InputTooLarge, Report, ScanFailed
from scout_guard.integrations.langchain import content
from scout_guard.integrations.langchain.batch import Batch, Rules, Slot
from scout_guard.integrations.legacy import WITHHELD, OnUncertain

_Update = dict[str, Any] | None

_MARK = "scout_guard_blocked"
_ERRORS = {error.__name__: error for error in (InjectionDetected, InputTooLarge, ScanFailed)}
_REMEMBERED = 50_000


class GuardMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Checks the user's input, and every tool's results and errors. Each message is scanned once.

    Args:
        action: For all content. Default: "block" for the user's input, "redact" for tools.
        trusted_tools: Results of the tools with these names are not scanned.
        blocked_reply: The agent's answer to a blocked turn. Without it, the run raises.
    """

    def __init__(
        self,
        *,
        guard: Guard | None = None,
        action: Action | None = None,
        on_flagged: Callable[[Report], object] | None = None,
        on_uncertain: OnUncertain = "vote",
        trusted_tools: Collection[str] = (),
        blocked_reply: str | None = None,
    ) -> None:
        self._rules = Rules.of(guard, action, on_flagged, on_uncertain, None, trusted_tools)
        self._blocked_reply = blocked_reply
        # Kept here and not on the messages, where whoever sends them could forge it.
        self._checked: OrderedDict[bytes, None] = OrderedDict()

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> _Update:
        return _update(state["messages"], self._check(state["messages"]))

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> _Update:
        return _update(state["messages"], await self._acheck(state["messages"]))

    # Input is also checked before any other middleware's `before_model`, such as a summariser's.
    before_agent = before_model
    abefore_agent = abefore_model

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        """Catches what other middleware added after `before_model`."""
        messages = self._check(request.messages)
        return _refusing_answer(messages) or handler(request.override(messages=messages))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | AIMessage:
        messages = await self._acheck(request.messages)
        return _refusing_answer(messages) or await handler(request.override(messages=messages))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        batch, result = self._gather_result(request, handler(request))
        batch.run()
        return result.value

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        batch, result = self._gather_result(request, await handler(request))
        await batch.arun()
        return result.value

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> _Update:
        if not (blocked := _blocked(state["messages"])):
            return None
        if self._blocked_reply is not None:
            return {"messages": [AIMessage(self._blocked_reply)]}
        error = _ERRORS.get(blocked.response_metadata[_MARK], ScanFailed)
        raise error(f"the turn was blocked at {content.source_of(blocked)}")

    def _check(self, messages: Sequence[BaseMessage]) -> list[Any]:
        batch = Batch(self._rules)
        slots = batch.add_conversation(messages, self._checked)
        batch.run()
        return self._release(batch, slots)

    async def _acheck(self, messages: Sequence[BaseMessage]) -> list[Any]:
        batch = Batch(self._rules)
        slots = batch.add_conversation(messages, self._checked)
        await batch.arun()
        return self._release(batch, slots)

    def _gather_result(self, request: ToolCallRequest, result: Any) -> tuple[Batch, Slot]:
        name, history = request.tool_call["name"], request.state["messages"]
        batch, source = Batch(self._rules, content.goal_of(history)), f"tool {name}"

        def add_message(message: BaseMessage) -> Slot:
            if message.type == "remove" or (message.id and message in history):
                return Slot(lambda: message, is_history=True)  # A handoff repeats the history.
            message = message.model_copy(update={"id": message.id or str(uuid4())})
            if name in self._rules.trusted_tools:
                return batch.skip(message, source)
            return batch.add_message(message, source, "data")  # Whatever role the tool gave it.

        def add(part: Any) -> Slot:
            if isinstance(part, list):
                parts = [add(each) for each in part]
                return Slot(lambda: [each.value for each in parts])
            if isinstance(part, BaseMessage):
                slot = add_message(part)
                return Slot(lambda: self._release(batch, [slot])[0])
            update = part.update if isinstance(part, Command) else None
            if isinstance(update, dict) and isinstance(update.get("messages"), list | tuple):
                messages = add(convert_to_messages(update["messages"]))
                return Slot(lambda: replace(part, update=update | {"messages": messages.value}))
            return Slot(lambda: part)  # Any message that it adds meets `before_model`.

        return batch, add(result)

    def _release(self, batch: Batch, slots: Sequence[Slot]) -> list[BaseMessage]:
        """The messages that may go on. If the batch was blocked, the current turn's are marked."""
        messages: list[BaseMessage] = [slot.value for slot in slots]
        self._remember(messages)
        if not (refusal := batch.refusal()):
            return messages
        mark = {"response_metadata": {_MARK: type(refusal).__name__}}
        return [
            message.model_copy(update=mark) if slot.outcome and not slot.is_history else message
            for slot, message in zip(slots, messages, strict=True)
        ]

    def _remember(self, messages: Iterable[BaseMessage]) -> None:
        with suppress(KeyError):  # Another thread evicted the key: it is only scanned again.
            for key in map(content.digest, messages):
                self._checked[key] = None
                self._checked.move_to_end(key)
            while len(self._checked) > _REMEMBERED:
                self._checked.popitem(last=False)


def _blocked(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    turn = messages[content.turn_start(messages) :]
    return next((message for message in turn if _MARK in message.response_metadata), None)


def _update(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> _Update:
    changed = [new for old, new in zip(before, after, strict=True) if new is not old]
    update: dict[str, Any] = {"messages": changed} if changed else {}
    return (update | {"jump_to": "end"} if _blocked(after) else update) or None


def _refusing_answer(messages: Sequence[BaseMessage]) -> AIMessage | None:
    blocked = _blocked(messages)
    return AIMessage(WITHHELD, response_metadata=blocked.response_metadata) if blocked else None
