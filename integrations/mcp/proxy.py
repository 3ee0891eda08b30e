"""Runs the proxy in this process, with its client on standard input and output."""

import asyncio
import logging
import signal
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from typing import Any, Unpack, cast

import anyio
from anyio.streams.memory import MemoryObjectSendStream
from mcp.server.stdio import stdio_server

from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import Keywords, Options
from scout_guard.errors import ScoutGuardError
from scout_guard.guard import Guard
from scout_guard.integrations.mcp.relay import Relay
from scout_guard.integrations.mcp.upstream import Streams, Transport, connect


def run(
    server: str | Sequence[str],
    guard: Guard | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    **options: Unpack[Keywords],
) -> None:
    """Relay until the client leaves, or SIGINT or SIGTERM comes.

    Args:
        server: A command with its arguments, or the URL of a streamable HTTP server.
        headers: For a URL.
        options: The keywords of every adapter, such as `action` and `trusted_definitions`.

    Raises:
        ScoutGuardError: The server ended the connection.
    """
    transport = connect(server, headers or {})
    enforcer = Enforcer(guard or Guard(), Options(**options))
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It quotes messages that it cannot parse.
    if asyncio.run(_serve(transport, enforcer)):
        raise ScoutGuardError("the MCP server ended the connection")


async def _serve(transport: Transport, enforcer: Enforcer) -> bool:
    """Whether it was the server that left."""
    loop = asyncio.get_running_loop()
    async with transport as server, _client() as client:
        relay = Relay(enforcer, client, server)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(relay.stop))
        return await relay.run()


@asynccontextmanager
async def _client() -> AsyncIterator[Streams]:
    """The SDK's own read of standard input cannot be cancelled, and would outlive the server."""
    sink, lines = anyio.create_memory_object_stream[str]()
    reader = threading.Thread(target=_read_lines, args=(sink, asyncio.get_running_loop()))
    reader.daemon = True
    reader.start()
    try:
        async with lines, stdio_server(stdin=cast(Any, lines)) as (incoming, outgoing):
            async with outgoing, sink:
                yield incoming, outgoing
            async for _ in incoming:
                pass
    except* BrokenPipeError:  # The client left without waiting for its answers.
        pass


def _read_lines(sink: MemoryObjectSendStream[str], loop: asyncio.AbstractEventLoop) -> None:
    # Not `sys.stdin`: Python aborts at exit if a daemon thread holds its lock.
    ended = (anyio.ClosedResourceError, anyio.BrokenResourceError, CancelledError, RuntimeError)
    with suppress(*ended), open(0, "rb", closefd=False) as stdin:
        for line in stdin:
            text = line.decode(errors="replace")
            asyncio.run_coroutine_threadsafe(sink.send(text), loop).result()
        loop.call_soon_threadsafe(sink.close)
