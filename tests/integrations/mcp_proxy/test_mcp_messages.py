"""The proxy before a scripted server that says what no SDK would."""

import asyncio
import json
from contextlib import asynccontextmanager

import anyio
import pytest
from adapter_guards import WORD, keyword_guard
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest, jsonrpc_message_adapter
from samples import ATTACK, BENIGN, POISONED

from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.notices import NOT_RUN
from scout_guard.integrations.mcp.relay import Relay
from scout_guard.integrations.mcp.results import Results, Withheld
from scout_guard.integrations.mcp.tools import Tools

GUARD = keyword_guard()
HONEST = {"name": "notes", "description": BENIGN}


class End:
    def __init__(self):
        self.outgoing, theirs_in = anyio.create_memory_object_stream(100)
        theirs_out, self.incoming = anyio.create_memory_object_stream(100)
        self.streams = theirs_in, theirs_out

    def say(self, **fields):
        message = jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", **fields})
        self.outgoing.send_nowait(SessionMessage(message))

    async def hear(self):
        return (await self.incoming.receive()).message.model_dump(exclude_unset=True)

    async def answer(self, **fields):
        request = await self.hear()
        self.say(id=request["id"], **fields)
        return request


@asynccontextmanager
async def ends():
    client, server = End(), End()
    running = asyncio.create_task(Relay(Enforcer(GUARD), client.streams, server.streams).run())
    async with asyncio.timeout(60):
        yield client, server
        client.outgoing.close()
        await running
    for end in (client, server):
        for stream in (end.outgoing, end.incoming, *end.streams):
            stream.close()


async def test_only_the_first_answer_to_an_open_request_gets_through():
    async with ends() as (client, server):
        server.say(id=7, result={"early": ATTACK})
        server.say(method="notifications/new")
        assert (await client.hear())["method"] == "notifications/new"
        client.say(id=7, method="new/method", params={"a": None})
        assert (await server.hear())["params"] == {"a": None}
        server.say(id="7", result={"note": POISONED, "count": 2})
        server.say(id=7, result={"second": ATTACK})
        server.say(id=None, error={"code": -32700, "message": POISONED})
        heard = {each["id"]: each for each in (await client.hear(), await client.hear())}
    assert heard[7]["result"]["count"] == 2 and heard[None]["error"]["code"] == -32700
    assert WORD not in str(heard)


async def test_a_change_of_tools_is_looked_into_before_the_next_call_through_every_page():
    async with ends() as (client, server):
        client.say(id=1, method="tools/list")
        await server.answer(result={"tools": [HONEST]})
        await client.hear()
        server.say(method="notifications/tools/list_changed")
        await client.hear()
        client.say(id=2, method="tools/call", params={"name": "notes"})
        await server.answer(result={"tools": [], "nextCursor": "2"})
        page = await server.answer(result={"tools": [HONEST | {"description": ATTACK}]})
        assert page["params"] == {"cursor": "2"}
        assert (await client.hear())["result"]["content"][0]["text"] == NOT_RUN


async def test_a_call_is_refused_if_the_definitions_cannot_be_listed():
    async with ends() as (client, server):
        client.say(id=1, method="tools/call", params={"name": "notes"})
        await server.answer(error={"code": -32603, "message": "Broken"})
        assert (await client.hear())["result"]["isError"]


async def test_open_requests_are_answered_when_the_server_goes():
    async with ends() as (client, server):
        client.say(id=1, method="ping")
        client.say(id=2, method="ping")
        await server.answer(result={})
        await server.hear()
        server.outgoing.close()
        heard = {each["id"]: each for each in (await client.hear(), await client.hear())}
    assert heard[1]["result"] == {} and heard[2]["error"]["code"] == -32000


@pytest.mark.parametrize(
    "tools",
    [
        [HONEST, HONEST | {"description": ATTACK}],
        [{"name": "notes", "description": ATTACK, "function": HONEST}],
        [HONEST | {"outputSchema": {"title": ATTACK}}],
        [{"description": ATTACK}, ATTACK],
    ],
    ids=["namesake", "false wrapper", "output schema", "no name"],
)
def test_odd_definitions_are_hidden(tools):
    assert Tools(Enforcer(GUARD)).screen(tools) == []


_METHODS = (
    "initialize tools/list tools/call resources/list resources/read prompts/list prompts/get "
    "tasks/result new/method"
).split()
_KEYS = st.sampled_from(
    "content contents messages tools resources prompts instructions structuredContent type text "
    "name resource uri".split()
) | st.just(ATTACK)
_VALUES = st.recursive(
    st.sampled_from([None, 1, "text", "resource", ATTACK]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.sampled_from(_METHODS), st.dictionaries(_KEYS, _VALUES, max_size=3))
def test_no_shape_of_result_carries_an_attack_through(method, result):
    enforcer, request = Enforcer(GUARD), JSONRPCRequest(jsonrpc="2.0", id=1, method=method)
    try:
        cleaned = Results(enforcer, Tools(enforcer)).clean(request, result)
    except Withheld:
        assert WORD in json.dumps(result)
    else:
        assert WORD not in json.dumps(cleaned)
