"""The SDK's own hook types: input guardrail, tool output guardrail and MCP tool filter."""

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
)
from agents.mcp import ToolFilterCallable, ToolFilterContext
from mcp.types import Tool as MCPTool

from scout_guard import ScoutGuardError
from scout_guard.integrations.openai_agents.checker import Checker, Options, goal_of, policy_of
from scout_guard.runtime.threads import off_loop

ToolGuardrail = TypeVar("ToolGuardrail", ToolInputGuardrail[Any], ToolOutputGuardrail[Any])

_NAME = "scout_guard"


def input_guardrail(**options: Unpack[Options]) -> InputGuardrail[Any]:
    """Check a run's input, history included, before the model starts.

    The SDK lets no input guardrail rewrite, so every action but "monitor" trips the tripwire. Its
    `output_info` is the `ScoutGuardError` that says why.
    """
    checker = Checker.create(**options).using(redact="block", drop="block")

    async def check(
        _: RunContextWrapper[Any], agent: Agent[Any], given: str | list[TResponseInputItem]
    ) -> GuardrailFunctionOutput:
        items = ItemHelpers.input_to_new_input_list(given)
        try:
            await off_loop(lambda: checker.conversation(items, policy_of(agent)))
        except ScoutGuardError as error:
            return GuardrailFunctionOutput(error, tripwire_triggered=True)
        return GuardrailFunctionOutput(None, tripwire_triggered=False)

    return InputGuardrail(check, _NAME, run_in_parallel=False)


def tool_output_guardrail(**options: Unpack[Options]) -> ToolOutputGuardrail[Any]:
    """Check what a function tool or an MCP tool returns, error messages included.

    With "block" it trips the tripwire, whose `output_info` is the `ScoutGuardError` that says why.
    """
    checker = Checker.create(**options)

    async def check(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        objection = await _objection(checker, data, _as_sent(data))
        return objection or ToolGuardrailFunctionOutput.allow()

    return ToolOutputGuardrail(check, _NAME)


def mcp_tool_filter(**options: Unpack[Options]) -> ToolFilterCallable:
    """A `tool_filter` that hides MCP tools whose name, description or schema is flagged.

    A filter can neither rewrite nor stop a run, so every action but "monitor" hides the tool.
    """
    checker = Checker.create(**options).using(block="drop")

    async def is_allowed(_: ToolFilterContext, tool: MCPTool) -> bool:
        definition = tool.model_dump(mode="json", exclude_none=True, exclude={"icons"})
        [is_clean] = await off_loop(lambda: checker.tool_definitions([definition]))
        return is_clean

    return is_allowed


def with_checked_rejection(guardrail: ToolGuardrail, checker: Checker) -> ToolGuardrail:
    """A copy of the application's guardrail whose `reject_content` message is checked.

    Such a message often quotes the result, and the SDK runs no guardrail after it.
    """

    async def check(data: Any) -> ToolGuardrailFunctionOutput:
        verdict = await guardrail.run(data)
        if verdict.behavior["type"] != "reject_content":
            return verdict
        return await _objection(checker, data, verdict.behavior["message"]) or verdict

    return replace(guardrail, guardrail_function=check, name=guardrail.get_name())


async def _objection(
    checker: Checker, data: ToolInputGuardrailData, output: Any
) -> ToolGuardrailFunctionOutput | None:
    tool, goal = data.context.qualified_tool_name, goal_of(data.context.turn_input)
    try:
        text = await off_loop(
            lambda: checker.tool_result(tool, output, goal, policy_of(data.agent))
        )
    except ScoutGuardError as error:
        return ToolGuardrailFunctionOutput.raise_exception(error)
    return None if text is None else ToolGuardrailFunctionOutput.reject_content(text)


def _as_sent(data: ToolOutputGuardrailData) -> Any:
    """The result as the SDK will send it. JSON can show fields that `str` hides."""
    call = data.context.tool_call
    assert call is not None  # The runner sets it for every function tool.
    for tool in data.agent.tools:
        if (
            isinstance(tool, FunctionTool)
            and tool.qualified_name == data.context.qualified_tool_name
        ):
            with suppress(
                UserError
            ):  # An error message does not fit the schema, and is sent as is.
                return ItemHelpers.tool_call_output_item(
                    call,
                    data.output,
                    output_json_schema=tool.output_json_schema,
                    output_type_adapter=tool._output_type_adapter,
                )["output"]
    return ItemHelpers.tool_call_output_item(call, data.output)["output"]
