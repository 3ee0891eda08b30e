"""Turns requests away before their bodies cost any memory."""

import asyncio
import hmac
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scout_guard.service.messages import Reply, refusal


@dataclass(frozen=True, slots=True)
class Limits:
    body_bytes: int = 16_000_000
    body_seconds: float = 30
    """How long a body may take to arrive: a stalled upload holds a place in the queue."""
    batch: int = 256
    """Texts in one request."""
    queue: int = 64
    """Requests that may wait, beside those being scanned."""


class Gate:
    """Checks the key, the queue and the size of every POST, in that order."""

    def __init__(self, app: ASGIApp, api_key: str | None, limits: Limits, workers: int) -> None:
        self._app, self._api_key, self._limits = app, api_key, limits
        self._places = workers + limits.queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            await self._app(scope, receive, send)
        elif reply := self._refusal(Headers(scope=scope)):
            await reply(scope, receive, send)
        else:
            self._places -= 1
            try:
                await self._admit(scope, receive, send)
            finally:
                self._places += 1

    def _refusal(self, headers: Headers) -> Reply | None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if self._api_key and not (
            scheme.lower() == "bearer" and hmac.compare_digest(key.encode(), self._api_key.encode())
        ):
            challenge = {"WWW-Authenticate": "Bearer"}
            return refusal(401, "Unauthorized", "send the key as a bearer token", challenge)
        if not self._places:
            return refusal(429, "Busy", "the queue is full", {"Retry-After": "1"})
        if int(headers.get("content-length", 0)) > self._limits.body_bytes:
            return self._too_large()
        return None

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await self._read(Request(scope, receive))
        except ClientDisconnect:
            return
        if isinstance(body, Reply):
            await body(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)

    async def _read(self, request: Request) -> bytes | Reply:
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.body_seconds):
                async for chunk in request.stream():  # A chunked body declares no length.
                    body += chunk
                    if len(body) > self._limits.body_bytes:
                        return self._too_large()
        except TimeoutError:
            return refusal(408, "Timeout", "the body did not arrive", {"Connection": "close"})
        return bytes(body)

    def _too_large(self) -> Reply:
        return refusal(413, "InputTooLarge", f"the body is over {self._limits.body_bytes:,} bytes")
