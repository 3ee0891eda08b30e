"""Turns requests away before their bodies cost any memory, and ends those whose client has left."""

import asyncio
import hmac
import time
from collections.abc import Collection
from dataclasses import dataclass

from opentelemetry import propagate
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scout_guard import telemetry
from scout_guard.service.bodies import Reply, refusal
from scout_guard.service.limits import SMALL_BYTES, Limits
from scout_guard.service.metrics import Metrics

_CLIENT_LEFT = 499


@dataclass(eq=False)
class _Exchange:
    """One request, from its arrival until nothing works on it any more."""

    scope: Scope
    receive: Receive
    transmit: Send
    large_bytes: int = 0
    status: int | None = None

    async def send(self, message: Message) -> None:
        self.status = message.get("status", self.status)
        await self.transmit(message)

    async def answer(self, reply: Reply) -> None:
        await reply(self.scope, self.receive, self.send)


class Gate:
    """Checks the key, the queue and the size of every POST, in that order."""

    def __init__(
        self,
        app: ASGIApp,
        api_key: str | None,
        limits: Limits,
        workers: int,
        metrics: Metrics,
        endpoints: Collection[str],
    ) -> None:
        self._app, self._api_key, self._limits = app, api_key, limits
        self._metrics, self._endpoints = metrics, endpoints
        self._places = workers + limits.queue
        self._held: set[_Exchange] = set()
        metrics.held_requests.set_function(lambda: len(self._held))
        metrics.held_bytes.set_function(self._held_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] == "POST":
            await self._count(_Exchange(scope, receive, send))
        elif scope.get("path", "").endswith("/metrics") and (reply := self._unauthorized(scope)):
            await reply(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    async def _count(self, exchange: _Exchange) -> None:
        start, path = time.perf_counter(), exchange.scope["path"]
        endpoint = next(filter(path.endswith, self._endpoints), "other")
        caller = propagate.extract(Headers(scope=exchange.scope))
        with telemetry.server_span(endpoint, caller) as span:
            try:
                await self._admit(exchange)
            finally:
                self._held.discard(exchange)
                status = exchange.status or _CLIENT_LEFT
                telemetry.record_status(span, status)
                self._metrics.requests.labels(endpoint, status).inc()
                self._metrics.duration.labels(endpoint).observe(time.perf_counter() - start)

    async def _admit(self, exchange: _Exchange) -> None:
        declared = int(Headers(scope=exchange.scope).get("content-length", 0))
        reply = self._unauthorized(exchange.scope)
        if not reply and len(self._held) >= self._places:
            reply = _busy()
        if reply := reply or self._make_room(exchange, declared):
            await exchange.answer(reply)
            return
        self._held.add(exchange)
        try:
            body = await self._read(exchange)
            await (exchange.answer(body) if isinstance(body, Reply) else self._run(exchange, body))
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # The server is stopping, and its time to drain is over.
            if exchange.status is None:
                await exchange.answer(refusal(503, "ShuttingDown", "the service is stopping"))

    def _unauthorized(self, scope: Scope) -> Reply | None:
        scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
        if not self._api_key or (
            scheme.lower() == "bearer" and hmac.compare_digest(key.encode(), self._api_key.encode())
        ):
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        return refusal(401, "Unauthorized", "send the key as a bearer token", challenge)

    def _make_room(self, exchange: _Exchange, size: int) -> Reply | None:
        """Count a body of this size as held, or say why it cannot be."""
        if size > (limit := self._limits.body_bytes):
            return refusal(413, "InputTooLarge", f"the body is over {limit:,} bytes")
        if size > max(SMALL_BYTES, exchange.large_bytes):
            others = self._held_bytes() - exchange.large_bytes
            if others and others + size > self._limits.queue_bytes:
                return _busy()
            exchange.large_bytes = size
        return None

    def _held_bytes(self) -> int:
        return sum(exchange.large_bytes for exchange in self._held)

    async def _read(self, exchange: _Exchange) -> bytes | Reply:
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.body_seconds):
                async for chunk in Request(exchange.scope, exchange.receive).stream():
                    body += chunk
                    if reply := self._make_room(exchange, len(body)):  # It may declare no length.
                        return reply
        except TimeoutError:
            return refusal(408, "Timeout", "the body did not arrive", {"Connection": "close"})
        return bytes(body)

    async def _run(self, exchange: _Exchange, body: bytes) -> None:
        """Once the body is read, all that the server can still tell us is that the client left."""
        unread: list[Message] = [{"type": "http.request", "body": body}]
        left = asyncio.ensure_future(exchange.receive())

        async def replay() -> Message:
            return unread.pop() if unread else await asyncio.shield(left)

        scope = exchange.scope
        scope.setdefault("state", {})["is_large"] = exchange.large_bytes > 0
        work = asyncio.ensure_future(self._app(scope, replay, exchange.send))
        try:
            await asyncio.wait([work, left], return_when=asyncio.FIRST_COMPLETED)
            if exchange.status is None:
                work.cancel()
            await asyncio.wait([work])
        finally:
            left.cancel()
            work.cancel()
        if not work.cancelled():
            work.result()


def _busy() -> Reply:
    return refusal(429, "Busy", "the queue is full", {"Retry-After": "1"})
