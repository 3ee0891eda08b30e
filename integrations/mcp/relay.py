"""Passes JSON-RPC messages both ways, and holds each answer of the server until it is checked.

It works on messages, not on a session, so that both ends negotiate with each other and a method
that it has never heard of still works.
"""

import asyncio
import uuid
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

import anyio
from mcp import types
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import JSONRPCError, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse, RequestId

from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.notices import NOT_RUN, WITHHELD
from scout_guard.enforcement.reports import log
from scout_guard.integrations.mcp.results import Results, Withheld, tool_error, tool_name
from scout_guard.integrations.mcp.tools import Tools
from scout_guard.integrations.mcp.upstream import Streams, envelope, http_headers
from scout_guard.runtime.threads import off_loop, stop_if_cancelled

Answer = JSONRPCResponse | JSONRPCError

_MAX_PAGES = 100
_CANCELLED = "notifications/cancelled"
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError)


class Relay:
    def __init__(self, enforcer: Enforcer, client: Streams, server: Streams) -> None:
        self._from_client, self._to_client = client
        self._from_server, self._to_server = server
        self._tools = Tools(enforcer)
        self._results = Results(enforcer, self._tools)
        self._awaited: dict[RequestId, asyncio.Future[Answer]] = {}
        """The answers that the server owes."""
        self._replies: dict[RequestId, asyncio.Task[None]] = {}
        """The work on those that the client is owed."""
        self._listing, self._stopped = asyncio.Lock(), asyncio.Event()
        self._version: str | None = None
        self._has_server_left = False

    async def run(self) -> bool:
        """Until one end leaves. True if that was the server."""
        async with asyncio.TaskGroup() as tasks:
            readers = [tasks.create_task(self._read_client(tasks))]
            readers.append(tasks.create_task(self._read_server()))
            await self._stopped.wait()
            for task in (*readers, *self._replies.values()):
                task.cancel()
        return self._has_server_left

    def stop(self) -> None:
        self._stopped.set()

    async def _read_client(self, tasks: asyncio.TaskGroup) -> None:
        async for received in self._from_client:
            if isinstance(received, Exception):
                continue  # The transport has answered it.
            message = received.message
            if isinstance(message, JSONRPCRequest):
                self._forget(message.id)
                # Only a call may wait for a listing. All else is sent on in the order it came.
                answer = None if self._needs_listing(message) else await self._forward(message)
                task = tasks.create_task(self._reply(message, answer))
                self._replies[coerce_request_id(message.id)] = task
                continue
            if isinstance(message, JSONRPCNotification) and message.method == _CANCELLED:
                self._forget(cancelled_request_id_from_params(message.params))
            await self._tell_server(message)
        self.stop()

    async def _read_server(self) -> None:
        async for received in self._from_server:
            if isinstance(received, Exception):
                log.warning("the MCP server sent something that is not JSON-RPC: dropped")
                continue
            message = received.message
            if not isinstance(message, Answer):
                if message.method == "notifications/tools/list_changed":
                    self._tools.schemas.clear()
                await self._tell_client(message)
            elif message.id is None:
                await self._tell_client(await self._checked(None, message))
            else:
                # An answer that nobody waits for is dropped, or a second one could pass unchecked.
                owed = self._awaited.pop(coerce_request_id(message.id), None)
                if owed and not owed.done():
                    owed.set_result(message)
        await self._answer_the_rest()
        self.stop()

    async def _answer_the_rest(self) -> None:
        self._has_server_left = True
        for key, owed in self._awaited.items():
            if not owed.done():
                owed.set_result(_connection_closed(key))
        await asyncio.gather(*self._replies.values(), return_exceptions=True)

    def _forget(self, request_id: RequestId | None) -> None:
        if request_id is not None:
            self._awaited.pop(key := coerce_request_id(request_id), None)
            if task := self._replies.pop(key, None):
                task.cancel()

    def _needs_listing(self, request: JSONRPCRequest) -> bool:
        return request.method == "tools/call" and tool_name(request) not in self._tools.schemas

    async def _forward(self, request: JSONRPCRequest, could_list: bool = True) -> Awaitable[Answer]:
        """Send a request on, unless it calls a hidden tool. It does not wait for the answer."""
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        is_call = request.method == "tools/call"
        if is_call and not self._tools.may_call(tool_name(request), could_list):
            refusal = tool_error(NOT_RUN)
            answer.set_result(JSONRPCResponse(jsonrpc="2.0", id=request.id, result=refusal))
        elif self._has_server_left:
            answer.set_result(_connection_closed(request.id))
        else:
            self._awaited[coerce_request_id(request.id)] = answer
            await self._tell_server(request)
        return answer

    async def _reply(self, request: JSONRPCRequest, pending: Awaitable[Answer] | None) -> None:
        if pending is None:
            async with self._listing:
                could_list = not self._needs_listing(request) or await self._list_tools(request)
                pending = await self._forward(request, could_list)
        answer = await pending
        if request.method == "initialize" and isinstance(answer, JSONRPCResponse):
            self._version = str(answer.result.get("protocolVersion", ""))
        checked = await self._checked(request, answer)
        await self._tell_client(checked.model_copy(update={"id": request.id}))
        self._replies.pop(coerce_request_id(request.id), None)

    async def _list_tools(self, call: JSONRPCRequest) -> bool:
        """For a call to a tool whose present definition we have not seen. False if that fails."""
        params = {"_meta": meta} if (meta := envelope(call)) else {}
        for _ in range(_MAX_PAGES):
            request = JSONRPCRequest(
                jsonrpc="2.0", id=f"scout-guard-{uuid.uuid4()}", method="tools/list", params=params
            )
            answer = await self._checked(request, await (await self._forward(request)))
            if isinstance(answer, JSONRPCError):
                return answer.error.code == types.METHOD_NOT_FOUND
            if not (cursor := answer.result.get("nextCursor")):
                return True
            params = params | {"cursor": cursor}
        return False

    async def _checked(self, request: JSONRPCRequest | None, answer: Answer) -> Answer:
        return await off_loop(partial(self._check, request, answer))

    def _check(self, request: JSONRPCRequest | None, answer: Answer) -> Answer:
        try:
            if isinstance(answer, JSONRPCError):
                error = self._results.clean_error(request, answer.error)
                return answer.model_copy(update={"error": error})
            assert request, "only an error can have no id"
            return answer.model_copy(update={"result": self._results.clean(request, answer.result)})
        except Withheld:
            pass
        except Exception as cause:  # One odd answer must not end the session.
            stop_if_cancelled()
            log.error("checking an answer raised %s: withheld", type(cause).__name__)
        return _error(answer.id, types.INTERNAL_ERROR, WITHHELD)

    async def _tell_server(self, message: types.JSONRPCMessage) -> None:
        headers = http_headers(message, self._version, self._tools.schemas)
        with suppress(*_CLOSED):  # Its reader ends too, and stops the relay.
            await self._to_server.send(
                SessionMessage(message, ClientMessageMetadata(headers=headers))
            )

    async def _tell_client(self, message: types.JSONRPCMessage) -> None:
        with suppress(*_CLOSED):
            await self._to_client.send(SessionMessage(message))


def _connection_closed(request_id: RequestId) -> JSONRPCError:
    return _error(request_id, types.CONNECTION_CLOSED, "Connection closed")


def _error(request_id: RequestId | None, code: int, message: str) -> JSONRPCError:
    error = types.ErrorData(code=code, message=message)
    return JSONRPCError(jsonrpc="2.0", id=request_id, error=error)
