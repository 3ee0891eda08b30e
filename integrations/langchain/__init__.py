"""Guards for LangChain chains, retrievers, agents and graphs."""

from importlib import import_module
from typing import TYPE_CHECKING

from scout_guard.errors import requires_extra

with requires_extra("langchain"):
    from scout_guard.integrations.langchain.callbacks import GuardCallbackHandler
    from scout_guard.integrations.langchain.chains import GuardCompressor, GuardRunnable

if TYPE_CHECKING:
    from scout_guard.integrations.langchain.middleware import GuardMiddleware
    from scout_guard.integrations.langchain.tool_node import GuardedToolNode

__all__ = [
    "GuardCallbackHandler",
    "GuardCompressor",
    "GuardMiddleware",
    "GuardRunnable",
    "GuardedToolNode",
]

_MODULES = {"GuardMiddleware": "middleware", "GuardedToolNode": "tool_node"}


def __getattr__(name: str) -> object:
    """Import the agent parts on first use: everything else needs only langchain-core."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with requires_extra("langchain"):
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
