"""Guarded copies of the SDK's kinds of tool."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, cast

from agents import (
    Agent,
    ApplyPatchTool,
    CodeInterpreterTool,
    ComputerTool,
    CustomTool,
    FileSearchTool,
    FunctionTool,
    HostedMCPTool,
    LocalShellTool,
    RunConfig,
    ShellTool,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    WebSearchTool,
)
from agents.editor import ApplyPatchEditor, ApplyPatchOperation, ApplyPatchResult

from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.integrations.openai_agents.guardrails import (
    NAME,
    checking_output,
    with_checked_rejection,
)
from scout_guard.integrations.openai_agents.run_config import with_input_filter

Refusal = Callable[[str | None], str | None]
"""Gives the notice for a call that may not run, by the call's id."""


def guarded_tool(original: Tool, enforcers: Sequence[Enforcer], refusal: Refusal) -> Tool:
    """A copy that runs no refused call. Only a function tool can also check its own results."""
    match original:
        case FunctionTool():
            return _guarded_function(original, enforcers, refusal)
        case CustomTool():
            custom, invoke = copy.copy(original), original.on_invoke_tool
            custom.on_invoke_tool = lambda ctx, text: refusal(ctx.tool_call_id) or invoke(ctx, text)
            return custom
        case ShellTool(executor=execute) | LocalShellTool(executor=execute) if execute:
            shell: Any = copy.copy(original)
            shell.executor = lambda request: refusal(request.data.call_id) or execute(request)
            return cast(Tool, shell)
        case ApplyPatchTool():
            patcher = copy.copy(original)
            patcher.editor = _GuardedEditor(original.editor, refusal)
            return patcher
    return original


def has_third_party_definition(tool: Tool) -> bool:
    """A sandbox's built-in tools are the SDK's own words, and hosted tools have none."""
    is_own = type(tool).__module__.startswith("agents.sandbox.")
    return isinstance(tool, FunctionTool | CustomTool) and not is_own


def why_unguarded(tool: Tool) -> str | None:
    match tool:
        case (
            WebSearchTool()
            | FileSearchTool()
            | HostedMCPTool()
            | CodeInterpreterTool()
            | ShellTool(executor=None)
        ):
            return "is hosted: the provider's model reads its results before any guard can"
        case ComputerTool():
            return "returns screenshots, which are not read"
    if _runs_unguarded_agent(tool):
        return "runs an unguarded agent: build it with guard_agent(inner).as_tool(...)"
    return None


def _runs_unguarded_agent(tool: Tool) -> bool:
    inner = getattr(tool, "_agent_instance", None)
    return isinstance(inner, Agent) and not hasattr(inner, "_copiers")


def _guarded_function(
    original: FunctionTool, enforcers: Sequence[Enforcer], refusal: Refusal
) -> FunctionTool:
    def check_call(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        if notice := refusal(data.context.tool_call_id):
            return ToolGuardrailFunctionOutput.reject_content(notice)
        # The agent inside cannot be swapped for a guarded one, but it inherits this configuration.
        for enforcer in enforcers if _runs_unguarded_agent(original) else ():
            config = data.context.run_config or RunConfig()
            data.context.run_config = with_input_filter(config, enforcer)
        return ToolGuardrailFunctionOutput.allow()

    tool = copy.copy(original)
    inputs, outputs = tool.tool_input_guardrails or [], tool.tool_output_guardrails or []
    for enforcer in enforcers:
        inputs = [with_checked_rejection(each, enforcer) for each in inputs]
        outputs = [with_checked_rejection(each, enforcer) for each in outputs]
        # Last, because a redaction ends the list, and the application's guardrails must all run.
        outputs.append(checking_output(enforcer, original))
    tool.tool_input_guardrails = [ToolInputGuardrail(check_call, NAME), *inputs]
    tool.tool_output_guardrails = outputs
    return tool


class _GuardedEditor:
    def __init__(self, editor: ApplyPatchEditor, refusal: Refusal) -> None:
        self._editor, self._refusal = editor, refusal

    def create_file(self, operation: ApplyPatchOperation) -> Any:
        return self._refused(operation) or self._editor.create_file(operation)

    def update_file(self, operation: ApplyPatchOperation) -> Any:
        return self._refused(operation) or self._editor.update_file(operation)

    def delete_file(self, operation: ApplyPatchOperation) -> Any:
        return self._refused(operation) or self._editor.delete_file(operation)

    def _refused(self, operation: ApplyPatchOperation) -> ApplyPatchResult | None:
        notice = self._refusal(operation.call_id)
        return ApplyPatchResult("failed", notice) if notice else None
