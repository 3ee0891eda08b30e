"""`scout-guard mcp`."""

import logging
import os
from typing import Annotated, Any

import typer

from scout_guard.cli import common
from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard

Repeated = list[str] | None


def mcp(
    server: Annotated[
        list[str], typer.Argument(help="A URL, or after -- a command with its arguments.")
    ],
    action: Annotated[
        str, typer.Option(help="For flagged content: redact, drop, or monitor (only log it).")
    ] = "redact",
    trust: Annotated[
        Repeated, typer.Option(metavar="TOOL=DIGEST", help="Show this very definition unscanned.")
    ] = None,
    trust_results: Annotated[
        Repeated, typer.Option(metavar="TOOL", help="Pass this tool's results unscanned.")
    ] = None,
    channel: Annotated[
        Repeated, typer.Option(metavar="TOOL=CHANNEL", help="The channel of a tool's results.")
    ] = None,
    on_uncertain: Annotated[str, typer.Option(help="vote, or flag to withhold it.")] = "vote",
    on_unread: Annotated[
        str, typer.Option(help="withhold_documents, withhold or pass.")
    ] = "withhold_documents",
    header: Annotated[
        Repeated,
        typer.Option(metavar="NAME=VALUE", help="For a URL. Put a token in SCOUT_GUARD_MCP_TOKEN."),
    ] = None,
    store: common.StoreOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Guard an MCP server: give a client this command in place of the server's."""
    from scout_guard.integrations.mcp import run

    is_url = len(server) == 1 and server[0].startswith(("http://", "https://"))
    headers = _pairs("--header", header)
    # Not an option: other users can read a command line.
    if is_url and (token := os.environ.get("SCOUT_GUARD_MCP_TOKEN", "").strip()):
        headers["Authorization"] = f"Bearer {token}"
    options: dict[str, Any] = {
        "action": action,
        "trusted_definitions": _pairs("--trust", trust),
        "trusted_tools": trust_results or (),
        "tool_channels": _pairs("--channel", channel),
        "on_uncertain": on_uncertain,
        "on_unread": on_unread,
    }
    logging.basicConfig(format="scout-guard: %(message)s")  # Standard error, which clients keep.
    guard = Guard(store=store, config=config)
    run(server[0] if is_url else server, guard, headers=headers, **options)


def _pairs(option: str, given: Repeated) -> dict[str, str]:
    if not all("=" in pair for pair in given or ()):
        raise ConfigurationError(f"{option} takes a name, an equals sign and a value")
    return dict(pair.split("=", 1) for pair in given or ())
