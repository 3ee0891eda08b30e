"""Puts the service together, and words its refusals."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from scout_guard.errors import ConfigurationError, InputTooLarge, ScoutGuardError
from scout_guard.guard import Guard
from scout_guard.service import bodies
from scout_guard.service.bodies import Problem, Reply, refusal
from scout_guard.service.checks import Checks
from scout_guard.service.gate import Gate
from scout_guard.service.limits import Limits
from scout_guard.service.metrics import Metrics
from scout_guard.service.routes import make_routes

_REFUSALS = {
    401: "The key is missing or wrong.",
    408: "The body did not arrive in time.",
    413: "The body, the batch or the text is past a limit.",
    422: "The body is malformed.",
    429: "The queue is full. Try again after Retry-After seconds.",
    500: "A detector failed.",
    503: "The service stopped before the check was done.",
}
_FIELDS = {
    name
    for model in vars(bodies).values()
    if isinstance(model, type) and issubclass(model, bodies.Body)
    for name in model.model_fields
}


def create_app(
    guard: Guard | None = None, *, api_key: str | None = None, limits: Limits | None = None
) -> FastAPI:
    """The service as an ASGI app. Without `api_key`, anyone who can reach it can use it."""
    guard, limits, metrics = guard or Guard(), limits or Limits(), Metrics()
    app = FastAPI(
        title="scout-guard",
        version=version("scout-guard"),
        # The documentation pages load scripts from a CDN, and the logs would quote bad bodies.
        docs_url=None,
        redoc_url=None,
        # The gate makes the spans, since the releases of FastAPI that vLLM allows make none.
        telemetry={"logs": False, "tracing": False, "auto_configure": False},
    )
    routes = make_routes(Checks(guard, limits, metrics), guard.workers)
    endpoints = [route.path for route in routes.routes if isinstance(route, APIRoute)]
    app.add_middleware(Gate, api_key, limits, guard.workers, metrics, endpoints)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(400)(_undecodable)
    app.exception_handler(ScoutGuardError)(_not_checked)
    # This only puts the key in the OpenAPI document; the gate checks it.
    needs_key = [Depends(HTTPBearer(auto_error=False))] if api_key else []
    app.include_router(
        routes,
        dependencies=needs_key,
        responses={code: {"model": Problem, "description": why} for code, why in _REFUSALS.items()},
    )

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the models are loaded, also while the queue is full."""
        return {"status": "ok"}

    @app.get("/metrics", dependencies=needs_key, response_class=Response)
    async def show_metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _malformed(_: Request, error: RequestValidationError) -> Reply:
    """FastAPI's own reply quotes the body. Even an unknown field's name is the sender's text."""
    problem = error.errors()[0]
    field = next((part for part in problem["loc"] if part in _FIELDS), "body")
    return refusal(422, "Malformed", f"{field}: {problem['msg']}")


async def _undecodable(_: Request, __: Exception) -> Reply:
    return refusal(422, "Malformed", "body: not JSON in UTF-8, or not a form")


async def _not_checked(_: Request, error: ScoutGuardError) -> Reply:
    if isinstance(error, ConfigurationError):
        return refusal(422, "Malformed", str(error))
    status = 413 if isinstance(error, InputTooLarge) else 500
    return refusal(status, type(error).__name__, str(error))
