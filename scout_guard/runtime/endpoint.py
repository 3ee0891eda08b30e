"""One OpenAI-compatible client for the judge and the LLM predictor."""

import asyncio
import os
import re
import ssl
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from scout_guard.errors import ConfigurationError, requires_extra
from scout_guard.runtime.slots import ServerDown, Slot, Slots
from scout_guard.runtime.threads import Task, stop_if_cancelled

if TYPE_CHECKING:
    from openai import APIError, AsyncOpenAI

Send = Callable[[Mapping[str, Any]], Awaitable[Any]]
"""Posts one chat completion's parameters."""

_ATTEMPTS = 3
_FAILURES_BEFORE_COOL_DOWN = 3
_COOL_DOWN_SECONDS = 30
_CANCEL_POLL_SECONDS = 0.1
_BAD_REQUEST = (400, 422)
_BUSY = (429, 503)
_RESERVED_PARAMETERS = ("model", "messages", "stream")
_NAMES_THE_FORMAT = re.compile(r"response.format|json.(schema|object|mode)|structured.output")


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a call gave no answer. The cause is in our words: a server's may echo text or a key."""

    cause: str
    is_outage: bool = False
    """False where the text could be to blame, so that hostile text cannot start a cool-down."""


class _OneTooMany(Exception):
    """The server turned a call away while it was busy with our others."""


class Endpoint:
    """Concurrent chat completions, with retries inside each call's deadline and a cool-down.

    It remembers which parameters its server refuses, and how many calls it takes at once.
    """

    def __init__(
        self,
        model: str,
        base_url: str | None,
        api_key: str | None,
        timeout: float,
        concurrency: int,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        with requires_extra("judge"):
            import openai  # noqa: F401
        if base_url is None:
            # OpenAI's key goes to OpenAI alone, never to a server named by a URL.
            api_key = api_key or os.environ.get("OPENAI_API_KEY")
            if not api_key:
                raise ConfigurationError(f"model '{model}' needs a base URL or an API key")
        elif not base_url.startswith(("http://", "https://")):
            raise ConfigurationError("a base URL starts with http:// or https://")
        self.model, self.concurrency, self.parameters = model, concurrency, dict(parameters or {})
        if reserved := [name for name in _RESERVED_PARAMETERS if name in self.parameters]:
            raise ConfigurationError(f"the parameter '{reserved[0]}' cannot be set")
        self._base_url, self._api_key, self._timeout = base_url, api_key, timeout
        self._slots = Slots(concurrency)
        self._substitutes: dict[str, Any] = {}
        self._outages, self._resume_at = 0, 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        access = self.model, self._base_url, self._api_key
        return Endpoint, (*access, self._timeout, self.concurrency, self.parameters)

    def complete(self, requests: Sequence[Mapping[str, Any]]) -> list[str | Failure]:
        """Each request holds `messages` and any other parameters of a chat completion."""
        if time.monotonic() < self._resume_at:
            return [Failure("cooling down after repeated failures", True)] * len(requests)
        # A private loop can cut off a reply that trickles in, which a socket timeout cannot.
        replies = Task(lambda: asyncio.run(self._complete_all(requests))).join()
        stop_if_cancelled()
        is_down = all(isinstance(reply, Failure) and reply.is_outage for reply in replies)
        self._outages = self._outages + 1 if is_down else 0
        if self._outages >= _FAILURES_BEFORE_COOL_DOWN:
            self._resume_at = time.monotonic() + _COOL_DOWN_SECONDS
        return replies

    async def _complete_all(self, requests: Sequence[Mapping[str, Any]]) -> list[str | Failure]:
        import openai

        async with openai.AsyncOpenAI(
            base_url=self._base_url,
            api_key=self._api_key or "none",
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAsyncHttpxClient(verify=self._tls, follow_redirects=False),
        ) as client:
            create, headers = client.chat.completions.create, self._headers(client)

            def send(body: Mapping[str, Any]) -> Awaitable[Any]:
                return create(model=self.model, messages=[], extra_body=body, extra_headers=headers)

            replies = asyncio.gather(*map(partial(self._complete, send), requests))
            try:
                while not replies.done():
                    await asyncio.wait([replies], timeout=_CANCEL_POLL_SECONDS)
                    stop_if_cancelled()
                return replies.result()
            finally:
                await _stop(replies)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """The trust store of the SDK's own HTTP library, loaded once and not for each client."""
        import openai

        library = openai.DefaultAsyncHttpxClient.__base__.__module__  # httpx2, or httpx before it.
        context: ssl.SSLContext = sys.modules[library].create_ssl_context()
        return context

    def _headers(self, client: "AsyncOpenAI") -> dict[str, Any]:
        """The SDK adds headers from `OPENAI_*` variables. A named server gets none of them."""
        import openai

        ours = {
            "Accept": "application/json",
            "Authorization": f"Bearer {client.api_key}",
            "Content-Type": "application/json",
            "User-Agent": client.user_agent,
        }
        theirs = [
            name
            for name in client.default_headers
            if name not in ours and (self._base_url or name.title() in ours)
        ]
        return dict.fromkeys(theirs, openai.omit) | ours

    async def _complete(self, send: Send, request: Mapping[str, Any]) -> str | Failure:
        while True:
            try:
                async with self._slots.take() as slot:
                    reply = await self._within_deadline(slot, self._call(send, request, slot))
                    if isinstance(reply, Failure) and reply.is_outage:
                        self._slots.note_outage(reply.cause)
                    else:
                        self._slots.note_answer(slot)
                    return reply
            except _OneTooMany as refusal:
                await asyncio.sleep(refusal.args[0])
            except ServerDown as outage:
                return Failure(str(outage), True)

    async def _within_deadline(self, slot: Slot, call: Awaitable[str | Failure]) -> str | Failure:
        reply = asyncio.ensure_future(call)
        try:
            while not reply.done() and (seconds := self._time_left(slot)) > 0:
                await asyncio.wait([reply], timeout=seconds)
            return reply.result() if reply.done() else Failure("timed out", True)
        finally:
            await _stop(reply)

    def _time_left(self, slot: Slot) -> float:
        return slot.since + self._timeout - time.monotonic()

    async def _call(self, send: Send, request: Mapping[str, Any], slot: Slot) -> str | Failure:
        import openai

        attempt = 1
        while True:
            try:
                return _content(await self._negotiate(send, request))
            except (openai.APIConnectionError, openai.APIStatusError) as error:
                status, pause = getattr(error, "status_code", None), _back_off(error, attempt)
                is_transient = status is None or status == 429 or status >= 500
                if not is_transient or pause >= self._time_left(slot):
                    return _failure(error)
                if status in _BUSY and self._slots.shrink():
                    raise _OneTooMany(pause) from None
                if attempt == _ATTEMPTS:
                    return _failure(error)
            except (openai.OpenAIError, ValueError, LookupError, AttributeError, TypeError):
                return Failure("malformed reply")
            await asyncio.sleep(pause)
            attempt += 1

    async def _negotiate(self, send: Send, request: Mapping[str, Any]) -> Any:
        """Asks again with less for as long as the server names a parameter that it refuses."""
        import openai

        substitutes = dict(self._substitutes)
        while True:
            ours = {name: substitutes.get(name, value) for name, value in request.items()}
            body = {k: v for k, v in (ours | self.parameters).items() if v is not None}
            try:
                completion = await send(body)
            except openai.APIStatusError as error:
                is_about_us = error.status_code in _BAD_REQUEST and error.code != "content_filter"
                negotiable = {k: v for k, v in body.items() if k not in self.parameters}
                if not is_about_us or not (step := _step_down(negotiable, str(error.body))):
                    raise
                substitutes |= step
            else:
                # Only what helped is kept: a refusal may quote a text that names a parameter.
                self._substitutes |= substitutes
                return completion


def _step_down(body: Mapping[str, Any], complaint: str) -> dict[str, Any]:
    """What to send in place of a refused parameter. Many servers name it only in their prose."""
    complaint = complaint.lower()
    if "temperature" in body and "temperature" in complaint:
        return {"temperature": None}
    if "response_format" in body and _NAMES_THE_FORMAT.search(complaint):
        had_schema = body["response_format"]["type"] == "json_schema"
        return {"response_format": {"type": "json_object"} if had_schema else None}
    return {}


def _back_off(error: "APIError", attempt: int) -> float:
    response = getattr(error, "response", None)
    asked = "" if response is None else response.headers.get("retry-after", "")
    return float(asked) if asked.replace(".", "", 1).isdecimal() else 0.2 * attempt


def _failure(error: "APIError") -> Failure:
    if error.code == "content_filter":
        return Failure("refused")
    if status := getattr(error, "status_code", None):
        return Failure(f"HTTP {status}", status not in (*_BAD_REQUEST, 413))
    is_untrusted = "certificate" in str(error.__cause__).lower()
    return Failure("untrusted certificate" if is_untrusted else "could not connect", True)


def _content(completion: Any) -> str | Failure:
    choice = completion.choices[0]
    if choice.finish_reason == "content_filter" or choice.message.refusal:
        return Failure("refused")
    if choice.finish_reason == "length":
        return Failure("cut-off reply")
    content = choice.message.content or ""
    if isinstance(content, list):  # Some servers send the thinking as a block of its own.
        content = "".join(block["text"] for block in content if block["type"] == "text")
    return content.strip() or Failure("empty reply")


async def _stop(work: "asyncio.Future[Any]") -> None:
    work.cancel()
    await asyncio.gather(work, return_exceptions=True)
