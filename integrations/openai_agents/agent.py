"""Guarded copies of an agent and of every agent that it can hand off to."""

import copy
import warnings
import weakref
from collections.abc import Iterator
from itertools import compress
from typing import Any, ClassVar, TypeVar, Unpack, cast

from agents import (
    Agent,
    ApplyPatchTool,
    CodeInterpreterTool,
    ComputerTool,
    CustomTool,
    FileSearchTool,
    FunctionTool,
    Handoff,
    HostedMCPTool,
    LocalShellTool,
    RunContextWrapper,
    ShellTool,
    Tool,
    WebSearchTool,
)

from scout_guard.integrations.openai_agents.checker import Checker, Options
from scout_guard.integrations.openai_agents.guardrails import (
    input_guardrail,
    tool_output_guardrail,
    with_checked_rejection,
)
from scout_guard.runtime.threads import off_loop

AgentT = TypeVar("AgentT", bound=Agent[Any])
Copies = dict[int, tuple[Agent[Any], Agent[Any]]]
"""Each original and its copy, by the original's id. Holding the original keeps the id its own."""


class UnguardedToolWarning(UserWarning):
    """An agent has a tool whose results `guard_agent` cannot check."""


def guard_agent(agent: AgentT, **options: Unpack[Options]) -> AgentT:
    """A copy of the agent with its input, function tools, MCP servers and handoffs guarded.

    The agent, its tools and its servers are left as they are. Each tool that is out of reach gets
    an `UnguardedToolWarning`, unless it is in `trusted_tools`.
    """
    copier = _Copier(options)
    copies: Copies = {}
    guarded = copier.agent(agent, copies)
    for original, _ in copies.values():
        for gap in _gaps(original, copier.checker.trusted_tools):
            warnings.warn(gap, UnguardedToolWarning, stacklevel=2)
    return cast(AgentT, guarded)


class _Guarded(Agent[Any]):
    """Mixed into a copy's class. MCP tools exist only once a run lists them, and a server holds a
    live connection that cannot be copied, so they are guarded here. `clone` keeps the class."""

    _copiers: ClassVar[tuple["_Copier", ...]]
    """One for each time that the agent was guarded, so that a second time loosens nothing."""

    async def get_mcp_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools = await super().get_mcp_tools(run_context)
        for copier in self._copiers:
            tools = await copier.mcp_tools(tools)
        return tools


class _Copier:
    def __init__(self, options: Options) -> None:
        self.checker = Checker.create(**options)
        self._input_guardrail = input_guardrail(**options)
        self._output_guardrail = tool_output_guardrail(**options)

    def agent(self, original: Agent[Any], copies: Copies) -> Agent[Any]:
        if id(original) in copies:
            return copies[id(original)][1]
        guarded = original.clone(
            tools=[*map(self._tool, original.tools)],
            input_guardrails=[self._input_guardrail, *original.input_guardrails],
        )
        kind = type(original)
        bases = (kind,) if issubclass(kind, _Guarded) else (_Guarded, kind)
        copiers = (*getattr(kind, "_copiers", ()), self)
        guarded.__class__ = type(kind.__name__, bases, {"_copiers": copiers})
        copies[id(original)] = original, guarded  # Before its handoffs, which may lead back to it.
        guarded.handoffs = [
            self._handoff(each, copies) if isinstance(each, Handoff) else self.agent(each, copies)
            for each in original.handoffs
        ]
        return guarded

    async def mcp_tools(self, tools: list[Tool]) -> list[Tool]:
        if not tools:
            return tools
        definitions = [
            {"name": tool.name, "description": tool.description, "input": tool.params_json_schema}
            for tool in cast(list[FunctionTool], tools)
        ]
        allowed = await off_loop(lambda: self.checker.tool_definitions(definitions))
        return [*map(self._tool, compress(tools, allowed))]

    def _tool(self, original: Tool) -> Tool:
        if not isinstance(original, FunctionTool):
            return original
        tool = copy.copy(original)
        tool.tool_input_guardrails = [
            with_checked_rejection(each, self.checker) for each in tool.tool_input_guardrails or ()
        ]
        # Last, because a redaction ends the list, and the application's guardrails must all run.
        tool.tool_output_guardrails = [
            *(with_checked_rejection(g, self.checker) for g in tool.tool_output_guardrails or ()),
            self._output_guardrail,
        ]
        return tool

    def _handoff(self, original: Handoff[Any, Any], copies: Copies) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            # A handoff may build a new agent each time, and those must not pile up in `copies`.
            return self.agent(await original.on_invoke_handoff(context, arguments), dict(copies))

        handoff = copy.copy(original)
        handoff.on_invoke_handoff = invoke
        # A saved run finds its agent through this reference, and must not resume unguarded.
        if original._agent_ref and isinstance(target := original._agent_ref(), Agent):
            handoff._agent_ref = weakref.ref(self.agent(target, copies))
        return handoff


def _gaps(agent: Agent[Any], trusted_tools: frozenset[str]) -> Iterator[str]:
    for tool in agent.tools:
        if tool.name not in trusted_tools and (reason := _why_unguarded(tool)):
            yield f"tool {tool.name!r} of agent {agent.name!r} {reason}"


def _why_unguarded(tool: Tool) -> str | None:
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
        case CustomTool() | ShellTool() | LocalShellTool() | ApplyPatchTool():
            return "takes no guardrail: its results are checked only under guard_run_config()"
        case FunctionTool(_agent_instance=Agent() as inner) if not isinstance(inner, _Guarded):
            return "runs an unguarded agent: build it with guard_agent(inner).as_tool(...)"
    return None
