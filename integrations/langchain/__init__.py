"""Guards for LangChain chains, retrievers and agents."""

from typing import TYPE_CHECKING

from scout_guard.errors import requires_extra

with requires_extra("langchain"):
    from scout_guard.integrations.langchain.callbacks import GuardCallbackHandler
    from scout_guard.integrations.langchain.chains import GuardCompressor, GuardRunnable

if TYPE_CHECKING:
    from scout_guard.integrations.langchain.middleware import GuardMiddleware

__all__ = ["GuardCallbackHandler", "GuardCompressor", "GuardMiddleware", "GuardRunnable"]


def __getattr__(name: str) -> object:
    """Import the middleware on first use: everything else needs only langchain-core."""
    if name != "GuardMiddleware":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with requires_extra("langchain"):
        from scout_guard.integrations.langchain.middleware import GuardMiddleware
    return GuardMiddleware
