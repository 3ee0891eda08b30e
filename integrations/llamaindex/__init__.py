"""Guards for LlamaIndex query engines, ingestion pipelines and agents."""

from scout_guard.errors import requires_extra

with requires_extra("llamaindex"):
    from scout_guard.integrations.llamaindex.agents import (
        GuardedAgent,
        GuardedFunctionAgent,
        GuardedReActAgent,
    )
    from scout_guard.integrations.llamaindex.nodes import GuardPostprocessor, GuardTransform

__all__ = [
    "GuardPostprocessor",
    "GuardTransform",
    "GuardedAgent",
    "GuardedFunctionAgent",
    "GuardedReActAgent",
]
