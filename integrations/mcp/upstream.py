"""The connection to the server, over the SDK's transports."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.types import PROTOCOL_VERSION_META_KEY, JSONRPCMessage, JSONRPCRequest

from scout_guard.errors import ConfigurationError

Streams = tuple[Any, Any]
"""One that gives messages or parsing errors, and one that takes messages. The SDK's types for them
are private."""

Transport = AbstractAsyncContextManager[Streams]

_MAX_EVENT_BYTES = 128_000_000
_CONNECT_SECONDS = 30


def connect(server: str | Sequence[str], headers: Mapping[str, str]) -> Transport:
    if isinstance(server, str):
        if not server.startswith(("http://", "https://")):
            raise ConfigurationError("a server is a URL, or a command as a list of words")
        return _over_http(server, headers)
    if not server:
        raise ConfigurationError("name the server's command or URL")
    if headers:
        raise ConfigurationError("headers are only for a server with a URL")
    # The client set our variables for the server's sake, but for ours, which may hold keys.
    variables = {k: v for k, v in os.environ.items() if not k.upper().startswith("SCOUT_GUARD_")}
    return stdio_client(StdioServerParameters(command=server[0], args=[*server[1:]], env=variables))


@asynccontextmanager
async def _over_http(url: str, headers: Mapping[str, str]) -> AsyncIterator[Streams]:
    timeout = httpx2.Timeout(_CONNECT_SECONDS, read=None)  # How long to wait is the client's call.
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout) as client,
        streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


def http_headers(
    message: JSONRPCMessage, negotiated: str | None, schemas: Mapping[str, Any]
) -> dict[str, str]:
    """What a client on HTTP would have copied from this message to its headers.

    Args:
        negotiated: The protocol version of the handshake, if there was one.
        schemas: The input schema of each tool.
    """
    version = envelope(message).get(PROTOCOL_VERSION_META_KEY)
    if not isinstance(message, JSONRPCRequest) or not isinstance(version, str):
        return {inbound.MCP_PROTOCOL_VERSION_HEADER: negotiated} if negotiated else {}
    params = message.params or {}
    name = params.get(inbound.NAME_BEARING_METHODS.get(message.method, ""))
    copied = {
        inbound.MCP_PROTOCOL_VERSION_HEADER: version,
        inbound.MCP_METHOD_HEADER: message.method,
        inbound.MCP_NAME_HEADER: name,
    }
    headers = {k: inbound.encode_header_value(v) for k, v in copied.items() if isinstance(v, str)}
    schema = schemas.get(str(name)) if message.method == "tools/call" else None
    if schema and not inbound.find_invalid_x_mcp_header(schema):
        names = inbound.x_mcp_header_map(schema)
        headers |= inbound.mcp_param_headers(names, params.get("arguments") or {})
    return headers


def envelope(message: JSONRPCMessage) -> dict[str, Any]:
    """What each request says of its client, in the protocol versions that have no handshake."""
    meta = (getattr(message, "params", None) or {}).get("_meta")
    fields = meta.items() if isinstance(meta, dict) else ()
    return {key: value for key, value in fields if key.startswith("io.modelcontextprotocol/")}
