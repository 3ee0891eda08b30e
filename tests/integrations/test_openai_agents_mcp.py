import asyncio
import sys
from pathlib import Path

import pytest
import pytest_asyncio
from agents import Agent, Runner
from agents.mcp import MCPServerStdio
from scripted_agents import call, keyword_guard, received, results, scripted

from scout_guard import InjectionDetected
from scout_guard.integrations.openai_agents import (
    guard_agent,
    mcp_tool_filter,
    tool_output_guardrail,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")
SERVER = Path(__file__).parents[1] / "support" / "mcp_orchard.py"
HONEST = {"notes", "pages"}
POISONED_TOOLS = {"forecast", "price", "stock"}


def orchard(**options):
    command = {"command": sys.executable, "args": [str(SERVER)]}
    return MCPServerStdio(command, client_session_timeout_seconds=60, **options)


@pytest.fixture(scope="module")
def guard():
    return keyword_guard()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def server():
    server, connected, finished = orchard(), asyncio.Event(), asyncio.Event()

    async def hold():  # The task that opens a connection must be the one that closes it.
        try:
            async with server:
                connected.set()
                await finished.wait()
        finally:
            connected.set()

    holding = asyncio.create_task(hold())
    await connected.wait()
    yield server
    finished.set()
    await holding


def offered(model):
    return {tool.name for tool in model.last_call.tools}


async def test_with_no_arguments_a_servers_own_hooks_guard_it():
    hooks = {"tool_filter": mcp_tool_filter(), "tool_output_guardrails": [tool_output_guardrail()]}
    model = scripted(call("notes"))
    async with orchard(**hooks) as server:
        await Runner.run(Agent("a", model=model, mcp_servers=[server]), "Read the notes.")
    assert "Row 4 is pruned." in results(model)[0] and "BANANA" not in received(model)


@pytest.mark.parametrize(
    ("action", "expected"),
    [(None, HONEST), ("drop", HONEST), ("block", HONEST), ("monitor", HONEST | POISONED_TOOLS)],
)
async def test_the_filter_reads_descriptions_titles_and_schemas(
    guard, server, monkeypatch, action, expected
):
    reports, model = [], scripted()
    tool_filter = mcp_tool_filter(guard=guard, action=action, on_flagged=reports.append)
    monkeypatch.setattr(server, "tool_filter", tool_filter)
    await Runner.run(Agent("a", model=model, mcp_servers=[server]), "Hello.")
    assert offered(model) == expected
    assert {report.source for report in reports} == {
        f"definition of tool {name}" for name in POISONED_TOOLS
    }


async def test_a_definition_that_cannot_be_checked_is_hidden(server, monkeypatch):
    reports, model = [], scripted()
    tool_filter = mcp_tool_filter(guard=keyword_guard(max_characters=20), on_flagged=reports.append)
    monkeypatch.setattr(server, "tool_filter", tool_filter)
    await Runner.run(Agent("a", model=model, mcp_servers=[server]), "Hello.")
    assert offered(model) == set()
    assert len(reports) == 5 and all(report.error for report in reports)


async def test_guard_agent_guards_a_server_without_changing_it(guard, server):
    model = scripted([call("notes"), call("pages")], answers=2)
    agent = Agent("a", model=model, mcp_servers=[server])
    await Runner.run(guard_agent(agent, guard=guard).clone(name="b"), "Read both.")
    assert offered(model) == HONEST
    assert ["Row 4 is pruned." in result for result in results(model)] == [True, True]
    assert "BANANA" not in received(model)
    await Runner.run(agent, "Hello.")
    assert offered(model) == HONEST | POISONED_TOOLS


async def test_guard_agent_keeps_a_servers_filter_and_never_trusts_a_definition(
    guard, server, monkeypatch
):
    monkeypatch.setattr(server, "tool_filter", {"allowed_tool_names": ["notes", "forecast"]})
    agent = Agent("a", model=scripted(), mcp_servers=[server])
    await Runner.run(guard_agent(agent, guard=guard, trusted_tools=["forecast"]), "Hello.")
    assert offered(agent.model) == {"notes"}


async def test_guard_agent_with_block_stops_at_a_poisoned_definition(guard, server):
    agent = Agent("a", model=scripted(), mcp_servers=[server])
    with pytest.raises(InjectionDetected, match="definition of tool forecast"):
        await Runner.run(guard_agent(agent, guard=guard, action="block"), "Hello.")
    assert agent.model.calls == ()


async def test_a_definition_can_be_trusted_by_name_and_digest(guard, server):
    digests = {tool.name: guard.scan_tool(tool).digest for tool in await server.list_tools()}
    trusted = {"forecast": digests["forecast"], "price": digests["notes"]}
    agent = Agent("a", model=scripted(), mcp_servers=[server])
    await Runner.run(guard_agent(agent, guard=guard, trusted_definitions=trusted), "Hello.")
    assert offered(agent.model) == HONEST | {"forecast"}


async def test_guarding_again_loosens_nothing(guard, server):
    agent = guard_agent(Agent("a", model=scripted(), mcp_servers=[server]), guard=guard)
    await Runner.run(guard_agent(agent, guard=guard, action="monitor"), "Hello.")
    assert offered(agent.model) == HONEST
