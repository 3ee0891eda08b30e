"""Agents that check their input, and their tools' definitions, calls and results."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import (
    AgentOutput,
    BaseWorkflowAgent,
    FunctionAgent,
    ReActAgent,
    ToolCallResult,
    multi_agent_workflow,
)
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemory
from llama_index.core.tools import AsyncBaseTool, ToolOutput
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent

from scout_guard import Channel
from scout_guard.enforcement.conversation import Call, Message, goal_of, unanswered_start
from scout_guard.enforcement.definitions import ToolDefinition, check_definitions
from scout_guard.enforcement.enforcer import first_refusal
from scout_guard.enforcement.history import check_conversation, check_result, vouch_for
from scout_guard.enforcement.notices import NOT_RUN, WITHHELD
from scout_guard.enforcement.options import OnCall
from scout_guard.enforcement.tool_calls import check_call, notice, question
from scout_guard.integrations.llamaindex.convert import read_content, read_message, write_content
from scout_guard.integrations.llamaindex.options import GuardFields
from scout_guard.runtime.threads import off_loop

_NO_TOOL = "scout_guard_refused"
"""A refused call is sent to this name, which no tool has. `AgentWorkflow` runs tools itself, so
that is the only way for an agent to stop one."""
_STEP = "scout_guard_step"
"""In the context's store: what the guard knows of the model's last step."""
_OWN = "scout_guard_own"
"""In the context's store: the digests of the messages that the framework wrote itself."""


class GuardedAgent(GuardFields, BaseWorkflowAgent):
    """A base to list before an agent class: `class Mine(GuardedAgent, MyAgent)`.

    It hooks the two methods that an `AgentWorkflow` calls too.
    """

    on_call: OnCall | None = None
    trusted_tools: frozenset[str] = frozenset()
    trusted_definitions: dict[str, str] = {}  # noqa: RUF012
    tool_channels: dict[str, Channel] = {}  # noqa: RUF012

    async def take_step(
        self,
        ctx: Any,
        llm_input: list[ChatMessage],
        tools: Sequence[AsyncBaseTool],
        memory: BaseMemory,
    ) -> AgentOutput:
        # Waiting for a reviewer runs this method again, and the model must not be asked twice.
        step = await ctx.store.get(_STEP, default=None)
        position = [
            await ctx.store.get(k, default=None) for k in ("user_msg_str", "num_iterations")
        ]
        if not (step and step["questions"] and step["position"] == position):
            step = await self._checked_step(ctx, llm_input, tools, memory) | {"position": position}
        await ctx.store.set(_STEP, step)
        output: AgentOutput = step["output"]
        for call in output.tool_calls:
            if text := step["questions"].get(call.tool_id):
                if await _is_approved(ctx, text, call.model_dump()):
                    del step["refused"][call.tool_id]
                del step["questions"][call.tool_id]
                await ctx.store.set(_STEP, step)
        await ctx.store.set(_STEP, step | {"output": None})
        calls = [
            each.model_copy(update={"tool_name": _NO_TOOL})
            if each.tool_id in step["refused"]
            else each
            for each in output.tool_calls
        ]
        return output.model_copy(update={"tool_calls": calls})

    async def handle_tool_call_results(
        self, ctx: Context, results: list[ToolCallResult], memory: BaseMemory
    ) -> None:
        step, enforcer, refusal = await ctx.store.get(_STEP, default={}), self.enforcer, None
        goal = await ctx.store.get("user_msg_str", default=None)
        # The workflow reads these events again for `return_direct`, so they are changed in place.
        for result in results:
            output = result.tool_output
            message = Message("tool", read_content(output.blocks), result.tool_id, result.tool_name)
            if refused := step.get("refused", {}).get(result.tool_id):
                result.tool_name, text = refused
                result.tool_output = ToolOutput(
                    result.tool_name, text, raw_input=result.tool_kwargs, is_error=True
                )
            elif result.tool_name in step.get("own_tools", ()):
                await _note_own(ctx, message)
            else:
                checked = await off_loop(partial(check_result, enforcer, message, goal=goal))
                if checked.changed:
                    blocks = write_content(output.blocks, checked.messages[0].content)
                    result.tool_output = output.model_copy(update={"blocks": blocks})
                    vouch_for(enforcer, message._replace(content=read_content(blocks)))
                refusal = refusal or checked.refusal
        await super().handle_tool_call_results(ctx, results, memory)  # type: ignore[safe-super]
        if refusal:
            await self._close_turn(ctx, memory)
            raise refusal

    async def _checked_step(
        self,
        ctx: Context,
        llm_input: list[ChatMessage],
        tools: Sequence[AsyncBaseTool],
        memory: BaseMemory,
    ) -> dict[str, Any]:
        """The model's answer to checked input, and what is to become of its calls."""
        enforcer = self.enforcer
        cleaned, history = await self._check_input(ctx, llm_input, memory)
        own = [
            tool for tool in tools if getattr(tool, "real_fn", None) is multi_agent_workflow.handoff
        ]
        others = [tool for tool in tools if tool not in own]
        definitions = [ToolDefinition.of(tool) for tool in others]
        reports = await off_loop(lambda: check_definitions(enforcer, definitions))
        if refusal := first_refusal(reports):
            await self._close_turn(ctx, memory)
            raise refusal
        hidden = {d.name for d, r in zip(definitions, reports, strict=True) if r.status != "passed"}
        shown = [tool for tool in tools if tool.metadata.name not in hidden]
        definitions = [each for each in definitions if each.name not in hidden]
        output = await super().take_step(ctx, cleaned, shown, memory)  # type: ignore[safe-super]
        for retry in output.retry_messages:  # The framework's own words, in the user's role.
            await _note_own(ctx, read_message(retry))
        names = {tool.metadata.name for tool in own} - {tool.metadata.name for tool in others}
        history += _unseen_results(history, await ctx.store.get("current_tool_calls", default=[]))
        refused, questions = {}, {}
        for selection in output.tool_calls:
            call = Call(selection.tool_id, selection.tool_name, selection.tool_kwargs)
            if call.name in hidden:
                refused[call.id] = [call.name, NOT_RUN]
            elif call.name not in names:
                report = await off_loop(partial(check_call, enforcer, call, history, definitions))
                if report.status != "passed":
                    refused[call.id] = [call.name, notice(report)]
                if report.status == "asked":
                    questions[call.id] = question(report)
        return {"output": output, "refused": refused, "questions": questions, "own_tools": [*names]}

    async def _check_input(
        self, ctx: Context, given: list[ChatMessage], memory: BaseMemory
    ) -> tuple[list[ChatMessage], list[Message]]:
        messages = [read_message(each) for each in given]
        if own := set(await ctx.store.get(_OWN, default=())):
            messages = [each._replace(is_vouched=each.digest.hex() in own) for each in messages]
        is_first_step = not await ctx.store.get("num_iterations", default=0)
        new_from = unanswered_start(messages) if is_first_step else None
        checked = await off_loop(
            lambda: check_conversation(self.enforcer, messages, new_from=new_from)
        )
        cleaned = list(given)
        for at in checked.changed:
            blocks = write_content(given[at].blocks, checked.messages[at].content)
            cleaned[at] = given[at].model_copy(update={"blocks": blocks})
            vouch_for(self.enforcer, read_message(cleaned[at]))
        if checked.changed and is_first_step:
            # Structured output and early stopping read these without passing through here.
            await _replace_in_memory(memory, [(given[at], cleaned[at]) for at in checked.changed])
            await ctx.store.set("user_msg_str", goal_of(checked.messages) or "")
        if refusal := checked.refusal:
            await self._close_turn(ctx, memory)
            raise refusal
        return cleaned, list(checked.messages)

    async def _close_turn(self, ctx: Context, memory: BaseMemory) -> None:
        """Leave the context as a finished run does, so that the next turn can use it."""
        answer = ChatMessage(role="assistant", content=WITHHELD)
        await self.finalize(ctx, AgentOutput(response=answer, current_agent_name=self.name), memory)
        await ctx.store.set("current_tool_calls", [])


class GuardedFunctionAgent(GuardedAgent, FunctionAgent):
    """A `FunctionAgent` that checks its input and its tools."""


class GuardedReActAgent(GuardedAgent, ReActAgent):
    """A `ReActAgent` that checks its input and its tools."""

    async def _close_turn(self, ctx: Context, memory: BaseMemory) -> None:
        await super()._close_turn(ctx, memory)
        await ctx.store.set(self.reasoning_key, [])  # `finalize` keeps it if it has no answer.


async def _note_own(ctx: Context, message: Message) -> None:
    await ctx.store.set(_OWN, [*await ctx.store.get(_OWN, default=()), message.digest.hex()])


async def _is_approved(ctx: Context, text: str, call: dict[str, Any]) -> bool:
    event = InputRequiredEvent(prefix=f"{text} Run it? (yes/no) ", **call)
    with suppress(TimeoutError):
        answer = await ctx.wait_for_event(HumanResponseEvent, event, waiter_id=call["tool_id"])
        return str(answer.get("response")).strip().lower() in ("y", "yes")
    return False


def _unseen_results(history: Sequence[Message], results: Sequence[ToolCallResult]) -> list[Message]:
    """This run's calls and results. Each kind of agent keeps them apart from its input."""
    seen, messages = {message.id for message in history if message.role == "tool"}, []
    for each in (result for result in results if result.tool_id not in seen):
        call = Call(each.tool_id, each.tool_name, each.tool_kwargs)
        result = Message("tool", read_content(each.tool_output.blocks), call.id, call.name)
        messages += [Message("assistant", calls=[call]), result]
    return messages


async def _replace_in_memory(
    memory: BaseMemory, pairs: Sequence[tuple[ChatMessage, ChatMessage]]
) -> None:
    stored = await memory.aget_all()
    cleaned = [next((new for old, new in pairs if old.blocks == m.blocks), m) for m in stored]
    if cleaned != stored:
        await memory.aset(cleaned)
