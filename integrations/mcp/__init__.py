"""A proxy that any MCP client can put before a server. Needs the `mcp` extra."""

from scout_guard.errors import requires_extra

with requires_extra("mcp"):
    from scout_guard.integrations.mcp.proxy import run

__all__ = ["run"]
