"""The endpoints."""

import asyncio
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from scout_guard.errors import InputTooLarge, ScoutGuardError
from scout_guard.guard import Guard
from scout_guard.results import ScanResult
from scout_guard.runtime.threads import off_loop
from scout_guard.service.gate import Gate, Limits
from scout_guard.service.messages import (
    BatchRequest,
    BatchResult,
    Options,
    Problem,
    Reply,
    Result,
    ScanRequest,
    refusal,
)

_REFUSALS = {
    401: "The key is missing or wrong.",
    408: "The body did not arrive in time.",
    413: "The body, the batch or the text is past a limit.",
    422: "The body is malformed.",
    429: "The queue is full. Try again after Retry-After seconds.",
    500: "A detector failed.",
}
_FIELDS = ScanRequest.model_fields.keys() | BatchRequest.model_fields.keys()


def create_app(
    guard: Guard | None = None, *, api_key: str | None = None, limits: Limits | None = None
) -> FastAPI:
    """The service as an ASGI app. Without `api_key`, anyone who can reach it can use it."""
    guard, limits = guard or Guard(), limits or Limits()
    app = FastAPI(
        title="scout-guard",
        version=version("scout-guard"),
        # The documentation pages load scripts from a CDN, and the logs would quote bad bodies.
        docs_url=None,
        redoc_url=None,
        telemetry={"logs": False, "operation_spans": False, "auto_configure": False},
    )
    app.add_middleware(Gate, api_key=api_key, limits=limits, workers=guard.workers)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(400)(_undecodable)
    app.exception_handler(ScoutGuardError)(_not_checked)
    app.include_router(
        _scanning_routes(guard, limits),
        # This only puts the key in the OpenAPI document; the gate checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if api_key else [],
        responses={code: {"model": Problem, "description": why} for code, why in _REFUSALS.items()},
    )

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the models are loaded, also while the queue is full."""
        return {"status": "ok"}

    return app


def _scanning_routes(guard: Guard, limits: Limits) -> APIRouter:
    routes = APIRouter(prefix="/v1")
    turns = asyncio.Semaphore(guard.workers)

    async def scan_all(texts: list[str], asked: Options) -> Sequence[ScanResult | ScoutGuardError]:
        scan_many = partial(
            guard.scan_many, texts, channel=asked.channel, goal=asked.goal, policy=asked.policy
        )
        async with turns:
            return await off_loop(lambda: scan_many(return_errors=True))

    @routes.post("/scan", response_model=Result)
    async def scan(request: ScanRequest) -> Reply:
        """Check one text."""
        [outcome] = await scan_all([request.text], request)
        if isinstance(outcome, ScoutGuardError):
            raise outcome
        return Reply(_as_json(outcome, request))

    @routes.post("/scan/batch", response_model=BatchResult)
    async def scan_batch(request: BatchRequest) -> Reply:
        """Check several texts. One that cannot be checked does not fail the others."""
        if len(request.texts) > limits.batch:
            raise InputTooLarge(f"a batch holds at most {limits.batch:,} texts")
        outcomes = await scan_all(request.texts, request)
        return Reply({"results": [_as_json(outcome, request) for outcome in outcomes]})

    return routes


def _as_json(outcome: ScanResult | ScoutGuardError, asked: Options) -> dict[str, Any]:
    if isinstance(outcome, ScoutGuardError):
        return {"flagged": True, "error": type(outcome).__name__, "detail": str(outcome)}
    return outcome.to_dict(route=asked.explain, redacted=asked.redact)


async def _malformed(_: Request, error: RequestValidationError) -> Reply:
    """FastAPI's own reply quotes the body. Even an unknown field's name is the sender's text."""
    problem = error.errors()[0]
    field = next((part for part in problem["loc"] if part in _FIELDS), "body")
    return refusal(422, "Malformed", f"{field}: {problem['msg']}")


async def _undecodable(_: Request, __: Exception) -> Reply:
    return refusal(422, "Malformed", "body: not JSON in UTF-8")


async def _not_checked(_: Request, error: ScoutGuardError) -> Reply:
    status = 413 if isinstance(error, InputTooLarge) else 500
    return refusal(status, type(error).__name__, str(error))
