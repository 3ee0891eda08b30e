"""Agents that check what their tools return."""

from functools import partial

from llama_index.core.agent.workflow import (
    AgentOutput,
    BaseWorkflowAgent,
    FunctionAgent,
    ReActAgent,
    ToolCallResult,
)
from llama_index.core.base.llms.types import ChatMessage, TextBlock
from llama_index.core.memory import BaseMemory
from llama_index.core.workflow import Context

from scout_guard.integrations.legacy import WITHHELD, Parts
from scout_guard.integrations.llamaindex.content import walk_blocks
from scout_guard.integrations.llamaindex.options import Options

_HANDOFF = "handoff"
"""A reserved name. Its result is the framework's own instruction to the next agent."""


class GuardedAgent(Options, BaseWorkflowAgent):
    """A base to list before an agent class: `class Mine(GuardedAgent, MyAgent)`.

    It hooks the one method that sees errors and retrieved tools, and that `AgentWorkflow` calls.
    """

    trusted_tools: frozenset[str] = frozenset()
    """Results of the tools with these names are not scanned."""

    async def handle_tool_call_results(
        self, ctx: Context, results: list[ToolCallResult], memory: BaseMemory
    ) -> None:
        gathered = []
        for result in results:
            source = f"tool {result.tool_name}"
            if result.tool_name in self.trusted_tools | {_HANDOFF}:
                self.enforcer.skip(source)
            else:
                walk = partial(walk_blocks, result.tool_output.blocks)
                gathered.append((result, Parts(walk, source)))
        outcomes = await self.enforcer.acheck(
            [parts.item for _, parts in gathered],
            goal=await ctx.store.get("user_msg_str", default=None),
            raises=False,
        )
        for (result, parts), outcome in zip(gathered, outcomes, strict=True):
            if outcome.status != "passed":
                is_redacted = outcome.status == "redacted"
                blocks = parts.rebuilt(outcome) if is_redacted else [TextBlock(text=WITHHELD)]
                # The workflow reads this event again for `return_direct`; the output is the tool's.
                result.tool_output = result.tool_output.model_copy(update={"blocks": blocks})
        await super().handle_tool_call_results(ctx, results, memory)  # type: ignore[safe-super]
        for outcome in outcomes:
            if refusal := outcome.refusal:
                await self._close_turn(ctx, memory)
                raise refusal

    async def _close_turn(self, ctx: Context, memory: BaseMemory) -> None:
        """Leave the context as a finished run does, so that the next turn can use it."""
        answer = ChatMessage(role="assistant", content=WITHHELD)
        await self.finalize(ctx, AgentOutput(response=answer, current_agent_name=self.name), memory)
        await ctx.store.set("current_tool_calls", [])


class GuardedFunctionAgent(GuardedAgent, FunctionAgent):
    """A `FunctionAgent` that checks its tools' results and errors."""


class GuardedReActAgent(GuardedAgent, ReActAgent):
    """A `ReActAgent` that checks its tools' results and errors."""

    async def _close_turn(self, ctx: Context, memory: BaseMemory) -> None:
        await super()._close_turn(ctx, memory)
        await ctx.store.set(self.reasoning_key, [])  # `finalize` keeps it if it has no answer.
