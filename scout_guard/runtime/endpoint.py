"""One OpenAI-compatible client for the judge and the LLM predictor."""

import asyncio
import json
import os
import ssl
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from scout_guard.errors import ConfigurationError, requires_extra
from scout_guard.runtime.threads import Task, stop_if_cancelled

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from tenacity import RetryCallState

_ATTEMPTS = 3
_FAILURES_BEFORE_COOL_DOWN = 3
_COOL_DOWN_SECONDS = 30
_POLL_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a call gave no answer. The cause is in our words: a server's may echo text or a key."""

    cause: str
    is_outage: bool = False
    """False where the text could be to blame, so that hostile text cannot start a cool-down."""


def fence(value: object) -> str:
    """JSON in which no character can close a tag or spell a chat template's control token."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return text.replace("<", "\\u003c").replace("INST]", "INST\\u005d")


class Endpoint:
    """Concurrent chat completions, with retries inside one deadline and a cool-down."""

    def __init__(
        self,
        model: str,
        base_url: str | None,
        api_key: str | None,
        timeout: float,
        concurrency: int,
    ) -> None:
        with requires_extra("judge"):
            import openai  # noqa: F401
            import tenacity  # noqa: F401
        if base_url is None:
            # OpenAI's key goes to OpenAI alone, never to a server named by a URL.
            api_key = api_key or os.environ.get("OPENAI_API_KEY")
            if not api_key:
                raise ConfigurationError(f"model '{model}' needs a base URL or an API key")
        elif not base_url.startswith(("http://", "https://")):
            raise ConfigurationError("a base URL starts with http:// or https://")
        self.model, self.concurrency = model, concurrency
        self._base_url, self._api_key, self._timeout = base_url, api_key, timeout
        self._slots = threading.BoundedSemaphore(concurrency)
        self._outages, self._resume_at = 0, 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Endpoint, (
            self.model,
            self._base_url,
            self._api_key,
            self._timeout,
            self.concurrency,
        )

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
            http_client=openai.DefaultAsyncHttpxClient(verify=_tls(), follow_redirects=False),
        ) as client:
            replies = asyncio.gather(*map(partial(self._complete, client), requests))
            while not replies.done():
                await asyncio.wait([replies], timeout=5 * _POLL_SECONDS)
                stop_if_cancelled()
            return replies.result()

    async def _complete(self, client: "AsyncOpenAI", request: Mapping[str, Any]) -> str | Failure:
        import openai

        try:
            async with asyncio.timeout(self._timeout):
                while not self._slots.acquire(blocking=False):  # Shared with other threads' loops.
                    await asyncio.sleep(_POLL_SECONDS)
                try:
                    return _content(await self._retrying(client, dict(request)))
                finally:
                    self._slots.release()
        except (TimeoutError, openai.APITimeoutError):
            return Failure("timed out", True)
        except openai.APIConnectionError:
            return Failure("could not connect", True)
        except openai.APIStatusError as error:
            if error.code == "content_filter":
                return Failure("refused")
            return Failure(f"HTTP {error.status_code}", error.status_code not in (400, 413, 422))
        except (openai.OpenAIError, ValueError, LookupError, AttributeError, TypeError):
            return Failure("malformed reply")

    async def _retrying(self, client: "AsyncOpenAI", request: dict[str, Any]) -> Any:
        import openai
        import tenacity

        async def attempt() -> Any:
            try:
                return await client.chat.completions.create(model=self.model, **request)
            except openai.BadRequestError as error:
                # Reasoning models accept only their own temperature.
                if error.param == "temperature" and request.pop("temperature", None) is not None:
                    return await attempt()
                raise

        transient = (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError)
        return await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(transient),
            wait=_back_off,
            stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(self._timeout),
            reraise=True,
        )(attempt)


def _back_off(state: "RetryCallState") -> float:
    response = getattr(state.outcome and state.outcome.exception(), "response", None)
    asked = "" if response is None else response.headers.get("retry-after", "")
    return float(asked) if asked.replace(".", "", 1).isdecimal() else 0.2 * state.attempt_number


def _content(completion: Any) -> str | Failure:
    choice = completion.choices[0]
    if choice.finish_reason == "content_filter" or choice.message.refusal:
        return Failure("refused")
    if choice.finish_reason == "length":
        return Failure("cut-off reply")
    return (choice.message.content or "").strip() or Failure("empty reply")


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
