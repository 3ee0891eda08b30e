"""The SDK's own hook types: input guardrail, tool output guardrail and MCP tool filter."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, Unpack

from agents import (
    Agent,
    FunctionTool,
    GuardrailFunctionOutput,
    InputGuardrail,
    ItemHelpers,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    TResponseInputItem,
    UserError,
    get_current_trace,
)
from agents.mcp import ToolFilterCallable, ToolFilterContext
from mcp.types import Tool as MCPTool

from scout_guard import Guard
from scout_guard.enforcement.chat import read_message, read_messages
from scout_guard.enforcement.conversation import Message, text_of, unanswered_start
from scout_guard.enforcement.definitions import ToolDefinition, check_definitions
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.history import check_conversation, check_result, vouch_for
from scout_guard.enforcement.options import Keywords
from scout_guard.integrations.defaults import make_enforcer
from scout_guard.runtime.threads import off_loop

ToolGuardrail = TypeVar("ToolGuardrail", ToolInputGuardrail[Any], ToolOutputGuardrail[Any])

NAME = "scout_guard"


def input_guardrail(
    *, guard: Guard | None = None, **options: Unpack[Keywords]
) -> InputGuardrail[Any]:
    """Check a run's input, history included, before the model starts.

    The SDK lets no input guardrail rewrite, so every action but "monitor" trips the tripwire. Its
    `output_info` is the `ScoutGuardError` that says why.
    """
    enforcer = make_enforcer(guard, **options).using(redact="block", drop="block")
    return checking_input(enforcer, trips_on_history=True)


def tool_output_guardrail(
    *, guard: Guard | None = None, **options: Unpack[Keywords]
) -> ToolOutputGuardrail[Any]:
    """Check what a function tool or an MCP tool returns, error messages included.

    With "block" it trips the tripwire, whose `output_info` is the `ScoutGuardError` that says why.
    """
    return checking_output(make_enforcer(guard, **options))


def mcp_tool_filter(
    *, guard: Guard | None = None, **options: Unpack[Keywords]
) -> ToolFilterCallable:
    """A `tool_filter` that hides MCP tools whose name, description or schema is flagged.

    A filter can neither rewrite nor stop a run, so every action but "monitor" hides the tool.
    """
    enforcer = make_enforcer(guard, **options).using(block="drop")

    async def is_allowed(_: ToolFilterContext, tool: MCPTool) -> bool:
        definitions = [ToolDefinition.of(tool)]
        [report] = await off_loop(
            lambda: check_definitions(enforcer, definitions, current_thread())
        )
        return report.status == "passed"

    return is_allowed


def checking_input(enforcer: Enforcer, *, trips_on_history: bool) -> InputGuardrail[Any]:
    async def check(
        _: RunContextWrapper[Any], agent: Agent[Any], given: str | list[TResponseInputItem]
    ) -> GuardrailFunctionOutput:
        messages = read_messages(ItemHelpers.input_to_new_input_list(given))
        new_from, policy, thread = unanswered_start(messages), policy_of(agent), current_thread()
        checked = await off_loop(
            lambda: check_conversation(
                enforcer, messages, new_from=new_from, policy=policy, thread=thread
            )
        )
        refusal = checked.refusal_since(0) if trips_on_history else checked.refusal
        return GuardrailFunctionOutput(refusal, tripwire_triggered=refusal is not None)

    return InputGuardrail(check, NAME, run_in_parallel=False)


def checking_output(
    enforcer: Enforcer, tool: FunctionTool | None = None
) -> ToolOutputGuardrail[Any]:
    async def check(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        output = _as_sent(data, [tool] if tool else data.agent.tools)
        objection = await off_loop(lambda: _objection(enforcer, data, output))
        return objection or ToolGuardrailFunctionOutput.allow()

    return ToolOutputGuardrail(check, NAME)


def with_checked_rejection(guardrail: ToolGuardrail, enforcer: Enforcer) -> ToolGuardrail:
    """A copy of the application's guardrail whose `reject_content` message is checked.

    Such a message often quotes the result, and the SDK runs no guardrail after it.
    """

    async def check(data: Any) -> ToolGuardrailFunctionOutput:
        verdict = await guardrail.run(data)
        if verdict.behavior["type"] != "reject_content":
            return verdict
        message = verdict.behavior["message"]
        return await off_loop(lambda: _objection(enforcer, data, message)) or verdict

    return replace(guardrail, guardrail_function=check, name=guardrail.get_name())


def policy_of(agent: object) -> str | None:
    """The agent's instructions, unless a function makes them: calling it could have effects."""
    instructions = getattr(agent, "instructions", None)
    return instructions if isinstance(instructions, str) else None


def current_thread() -> str | None:
    """The run's `group_id`, by which the SDK links the runs of one conversation."""
    return getattr(get_current_trace(), "group_id", None)


def _objection(
    enforcer: Enforcer, data: ToolInputGuardrailData, output: Any
) -> ToolGuardrailFunctionOutput | None:
    context = data.context
    result = Message("tool", output, context.tool_call_id, context.qualified_tool_name)
    earlier = map(read_message, reversed(context.turn_input))
    goal = next((message.typed_text for message in earlier if message.is_request), None)
    thread = context.run_config.group_id if context.run_config else None
    checked = check_result(enforcer, result, goal=goal, policy=policy_of(data.agent), thread=thread)
    if refusal := checked.refusal:
        return ToolGuardrailFunctionOutput.raise_exception(refusal)
    if not checked.changed:
        return None
    # A guardrail can answer only with text, so the files that passed go on as their text.
    [cleaned] = checked.messages
    text = "\n".join(filter(None, (text_of(cleaned.content), *checked.file_texts)))
    vouch_for(enforcer, cleaned._replace(content=text))
    return ToolGuardrailFunctionOutput.reject_content(text)


def _as_sent(data: ToolOutputGuardrailData, tools: Sequence[object]) -> Any:
    """The result as the SDK will send it. JSON can show fields that `str` hides."""
    call, name = data.context.tool_call, data.context.qualified_tool_name
    assert call is not None  # The runner sets it for every function tool.
    for tool in tools:
        if isinstance(tool, FunctionTool) and tool.qualified_name == name:
            with suppress(UserError):  # An error message does not fit the schema, and goes as is.
                return ItemHelpers.tool_call_output_item(
                    call,
                    data.output,
                    output_json_schema=tool.output_json_schema,
                    output_type_adapter=tool._output_type_adapter,
                )["output"]
    return ItemHelpers.tool_call_output_item(call, data.output)["output"]
