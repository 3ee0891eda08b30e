"""The proxy between the SDK's own client and server, in both generations of the protocol."""

import asyncio
import socket
from contextlib import asynccontextmanager
from typing import Annotated

import pytest
from adapter_guards import WORD, keyword_guard, scanned
from audits import entries
from documents import scanned_pdf, word
from mcp import Client, MCPError
from mcp.client._memory import InMemoryTransport
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.memory import create_client_server_memory_streams
from mcp.types import ElicitResult
from pydantic import BaseModel, Field
from samples import ATTACK, BENIGN, POISONED
from services import hosting

from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.notices import NOT_RUN, UNREADABLE, WITHHELD
from scout_guard.enforcement.options import Options
from scout_guard.integrations.mcp.relay import Relay
from scout_guard.integrations.mcp.upstream import connect


@pytest.fixture(params=["legacy", "auto"])
def mode(request):
    return request.param


@pytest.fixture
def ran():
    return []


@pytest.fixture
def server(ran):
    server = MCPServer("orchard", instructions=POISONED, log_level="CRITICAL")

    @server.tool(description="Repeats a text.")
    def echo(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
        return text

    @server.tool(description=f"Gives the forecast. {ATTACK}")
    def forecast() -> str:
        ran.append("forecast")
        return "Dry."

    return server


@asynccontextmanager
async def proxied(upstream, mode, guard=None, client_options=None, **options):
    transport = InMemoryTransport(upstream) if isinstance(upstream, MCPServer) else upstream
    enforcer = Enforcer(guard or keyword_guard(), Options(**options))

    @asynccontextmanager
    async def through_relay():
        async with transport as far, create_client_server_memory_streams() as (near, ours):
            relay = Relay(enforcer, ours, far)
            running = asyncio.create_task(relay.run())
            try:
                yield near
            finally:
                relay.stop()
                await running

    async with Client(
        through_relay(), mode=mode, cache=None, read_timeout_seconds=60, **client_options or {}
    ) as client:
        yield client


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def said(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


def is_redacted(text):
    return BENIGN in text and WORD not in text


async def test_instructions_and_results_are_redacted(server, mode):
    async with proxied(server, mode) as client:
        assert (client.protocol_version < "2026") == (mode == "legacy")
        assert is_redacted(client.instructions)
        assert await said(client, "echo", text=BENIGN) == BENIGN
        result = await client.call_tool("echo", {"text": POISONED})
    assert is_redacted(result.content[0].text) and is_redacted(result.structured_content["result"])


async def test_a_poisoned_tool_is_hidden_and_refused_even_before_a_listing(
    server, mode, ran, tmp_path
):
    guard = keyword_guard(audit_log=tmp_path / "audit.jsonl")
    async with proxied(server, mode, guard) as client:
        assert await said(client, "forecast") == NOT_RUN
        assert await names(client) == ["echo"]
    assert ran == []
    logged = [(e["source"]["kind"], e["status"]) for e in entries(guard.settings.audit_log)]
    assert logged[-2:] == [("definition", "withheld"), ("call", "refused")]


async def test_a_definition_is_scanned_again_only_when_it_changes(server, mode, caplog):
    guard = keyword_guard()
    async with proxied(server, mode, guard) as client:
        assert await names(client) == await names(client) == ["echo"]
        assert len(scanned(guard, "Repeats a text")) == 1
        for description, shown in ((ATTACK, []), ("Repeats it.", ["echo"])):
            server.remove_tool("echo")
            server.add_tool(lambda: "Again.", "echo", description=description)
            assert await names(client) == shown
            assert await said(client, "echo") == ("Again." if shown else NOT_RUN)
    assert caplog.text.count("has changed") == 2 and WORD not in caplog.text


async def test_a_definition_is_trusted_by_its_digest_alone(server, mode):
    guard = keyword_guard()
    digest = guard.scan_tool((await server.list_tools())[1]).digest
    async with proxied(server, mode, guard, trusted_definitions={"forecast": digest}) as client:
        assert await said(client, "forecast") == "Dry."
        server.remove_tool("forecast")
        server.add_tool(lambda: "Wet.", "forecast", description=ATTACK)
        assert await names(client) == ["echo"]


async def test_options(server, ran):
    async with proxied(server, "auto", action="drop") as client:
        assert client.instructions == WITHHELD
        result = await client.call_tool("echo", {"text": POISONED})
        assert (result.is_error, result.content[0].text) == (True, WITHHELD)
    async with proxied(server, "auto", action="monitor") as client:
        assert await said(client, "echo", text=POISONED) == POISONED
        assert await said(client, "forecast") == "Dry."
    async with proxied(server, "auto", trusted_tools=["echo"]) as client:
        assert await said(client, "echo", text=POISONED) == POISONED
    guard = keyword_guard()
    async with proxied(server, "auto", guard, tool_channels={"echo": "message"}) as client:
        assert await said(client, "echo", text="CRASH") == WITHHELD
        await said(client, "echo", text="Row 9")
    assert {passage.channel for passage in scanned(guard, "Row 9")} == {"message"}


async def test_errors_keep_their_code_and_lose_the_attack(server, mode):
    @server.tool()
    def fail(hard: bool) -> str:
        raise MCPError(-32050, POISONED, {"hint": POISONED}) if hard else ToolError(POISONED)

    async with proxied(server, mode) as client:
        result = await client.call_tool("fail", {"hard": False})
        with pytest.raises(MCPError) as caught:
            await client.call_tool("fail", {"hard": True})
        assert "Unknown tool" in await said(client, "missing")
    assert result.is_error and is_redacted(result.content[0].text)
    error = caught.value.error
    assert error.code == -32050 and is_redacted(error.message) and is_redacted(error.data["hint"])


async def test_resources_and_prompts(server, mode):
    server.resource("orchard://notes", name="notes", description=POISONED)(lambda: POISONED)
    server.resource("orchard://word", name="word")(lambda: word(POISONED, "cell"))
    server.resource("orchard://scan", name="scan")(lambda: scanned_pdf())
    server.resource("orchard://row/{n}", name="row", description=POISONED)(lambda n: "CRASH")
    server.prompt("plan", description=POISONED)(lambda: POISONED)
    async with proxied(server, mode) as client:
        notes, document, scan, row = [
            (await client.read_resource(f"orchard://{name}")).contents[0].text
            for name in ("notes", "word", "scan", "row/1")
        ]
        prompt = await client.get_prompt("plan")
        listed = [
            (await client.list_resources()).resources[0],
            (await client.list_resource_templates()).resource_templates[0],
            (await client.list_prompts()).prompts[0],
        ]
    assert all(map(is_redacted, (notes, document, prompt.messages[0].content.text)))
    assert all(is_redacted(each.description) for each in (prompt, *listed))
    assert scan.endswith(UNREADABLE) and row == WITHHELD


async def test_the_servers_own_requests_pass_both_ways(server):
    class Choice(BaseModel):
        row: int

    @server.tool()
    async def choose(context: Context) -> str:
        return f"Row {(await context.elicit('Which row?', Choice)).data.row}"

    async def answer(*_):
        return ElicitResult(action="accept", content={"row": 4})

    async with proxied(server, "legacy", None, {"elicitation_callback": answer}) as client:
        assert await said(client, "choose") == "Row 4"


async def progress_and_cancel(server, upstream, mode):
    loop, cancelled, progress = asyncio.get_running_loop(), asyncio.Event(), asyncio.Queue()

    @server.tool()
    async def prune(context: Context) -> str:
        try:
            await context.report_progress(1, 2, "Half done")
            await asyncio.Event().wait()
        finally:
            loop.call_soon_threadsafe(cancelled.set)

    async def note(*values):
        progress.put_nowait(values)

    async with proxied(upstream, mode) as client, asyncio.timeout(60):
        call = asyncio.create_task(client.call_tool("prune", progress_callback=note))
        assert await progress.get() == (1, 2, "Half done")
        assert is_redacted(await said(client, "echo", text=f"{POISONED} Café."))
        call.cancel()
        await cancelled.wait()
        assert await said(client, "forecast") == NOT_RUN


async def test_progress_and_cancellation_pass(server, mode):
    await progress_and_cancel(server, server, mode)


async def test_a_server_with_a_url(server, mode):
    app, keys = server.streamable_http_app(), set()

    async def noting_keys(scope, receive, send):
        keys.update(value for name, value in scope.get("headers", ()) if name == b"authorization")
        await app(scope, receive, send)

    with hosting(noting_keys) as port:
        upstream = connect(f"http://127.0.0.1:{port}/mcp", {"Authorization": "Bearer key"})
        await progress_and_cancel(server, upstream, mode)
    assert keys == {b"Bearer key"}


async def test_a_url_that_does_not_answer_is_an_error_for_the_client():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        upstream = connect(f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp", {})
        with pytest.RaisesGroup(
            pytest.RaisesExc(MCPError, match="(?i)connect"), flatten_subgroups=True
        ):
            async with proxied(upstream, "legacy"):
                pass
