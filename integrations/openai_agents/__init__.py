"""Guards for the OpenAI Agents SDK. Needs the `openai-agents` extra."""

from scout_guard.errors import requires_extra

with requires_extra("openai-agents"):
    from scout_guard.integrations.openai_agents.agent import UnguardedToolWarning, guard_agent
    from scout_guard.integrations.openai_agents.guardrails import (
        input_guardrail,
        mcp_tool_filter,
        tool_output_guardrail,
    )
    from scout_guard.integrations.openai_agents.run_config import guard_run_config

__all__ = [
    "UnguardedToolWarning",
    "guard_agent",
    "guard_run_config",
    "input_guardrail",
    "mcp_tool_filter",
    "tool_output_guardrail",
]
