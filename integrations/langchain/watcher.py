"""Sees inside one tool call: what really ran, and any agent that the tool runs in its turn."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tracers.context import register_configure_hook

from scout_guard import InjectionDetected, ScoutGuardError
from scout_guard.enforcement.conversation import Call, Message, goal_of
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.history import CheckedConversation, check_conversation, check_result
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.tool_calls import check_call, notice
from scout_guard.integrations.langchain.convert import read_message

_current: ContextVar["Watcher | None"] = ContextVar("scout_guard_watcher", default=None)
# Not inheritable, so that a sub-agent with a guard of its own takes over from its parent's.
register_configure_hook(_current, inheritable=False)


@contextmanager
def watching(watcher: "Watcher | None") -> Iterator[None]:
    """Add the watcher to every LangChain run that starts in the block, however it is configured."""
    token = _current.set(watcher)
    try:
        yield
    finally:
        _current.reset(token)


class Watcher(BaseCallbackHandler):
    """A callback's return value is ignored, so a sub-agent's results are cleaned in place.

    It cannot answer for a call either, so a refused call stops the sub-agent.
    """

    raise_error = True
    ignore_llm = ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(
        self, enforcer: Enforcer, messages: Sequence[Message], thread: str | None, is_trusted: bool
    ) -> None:
        self._enforcer, self._thread, self._is_trusted = enforcer, thread, is_trusted
        self._messages = list(messages)
        self._outer_run: UUID | None = None
        self.call: Call | None = None
        """The call as it ran, after any middleware."""
        self.output: Any = None
        """What the tool itself returned."""
        self.notice: str | None = None
        """Set once the tool has been stopped: its result."""
        self.refusal: ScoutGuardError | None = None
        """Set if it was stopped by a block, which also ends the parent's turn."""

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **run: Any) -> None:
        self._stay_stopped()
        inputs = run.get("inputs")
        call = Call(
            run.get("tool_call_id"), serialized["name"], input_str if inputs is None else inputs
        )
        if self._outer_run is None:
            self._outer_run, self.call = run["run_id"], call
        elif call.id and not self._is_trusted:
            report = check_call(
                self._enforcer, call, self._messages, thread=self._thread, can_ask=False
            )
            self._messages.append(Message("assistant", calls=[call]))
            if report.status == "refused":
                self.notice = notice(report)
                self._stay_stopped()

    def on_tool_end(self, output: Any, **run: Any) -> None:
        if run["run_id"] == self._outer_run:
            self._outer_run, self.output = None, output
        elif isinstance(output, ToolMessage) and not self._is_trusted:
            goal, result = goal_of(self._messages), read_message(output)
            checked = check_result(self._enforcer, result, goal=goal, thread=self._thread)
            self._messages += checked.messages
            self._clean([output], checked)

    def on_tool_error(self, error: BaseException, **run: Any) -> None:
        if run["run_id"] == self._outer_run:
            self._outer_run = None  # Other middleware may run it again.

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **run: Any
    ) -> None:
        """Catches results that no tool returned as a message, such as errors and commands."""
        self._stay_stopped()
        for conversation in () if self._is_trusted else messages:
            results = [each for each in conversation if isinstance(each, ToolMessage)]
            read, goal = [read_message(each) for each in results], goal_of(self._messages)
            checked = check_conversation(self._enforcer, read, goal=goal, thread=self._thread)
            self._clean(results, checked)

    def _clean(self, results: Sequence[ToolMessage], checked: CheckedConversation) -> None:
        for at in checked.changed:
            results[at].content = checked.messages[at].content
        if refusal := checked.refusal:
            self.notice, self.refusal = WITHHELD, refusal
            self._stay_stopped()

    def _stay_stopped(self) -> None:
        if self.notice:
            raise self.refusal or InjectionDetected("a sub-agent's call was refused")
