"""The endpoints under /v1. Each waits its turn, and then runs its check on a thread."""

import asyncio
import threading
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Form, Request

from scout_guard.errors import ScanFailed, ScoutGuardError
from scout_guard.runtime.threads import Task
from scout_guard.service import bodies
from scout_guard.service.bodies import Reply
from scout_guard.service.checks import Checks, Json

BodyT = TypeVar("BodyT", bound=bodies.Body)


def make_routes(checks: Checks, workers: int) -> APIRouter:
    routes = APIRouter(prefix="/v1")
    # Small requests have turns of their own, so that large ones cannot starve them.
    small_turns, large_turns = asyncio.Semaphore(workers), asyncio.Semaphore(workers)

    async def run(check: Callable[[BodyT], Json], body: BodyT, request: Request) -> Reply:
        async with large_turns if request.state.is_large else small_turns:
            return await _on_thread(lambda: _reply(check, body))

    @routes.post("/scan", response_model=bodies.Result)
    async def scan(body: bodies.ScanRequest, request: Request) -> Reply:
        """Check one text."""
        return await run(checks.scan, body, request)

    @routes.post("/scan/batch", response_model=bodies.BatchResult)
    async def scan_batch(body: bodies.BatchRequest, request: Request) -> Reply:
        """Check several texts. One that cannot be checked does not fail the others."""
        return await run(checks.scan_batch, body, request)

    @routes.post("/scan/file", response_model=bodies.FileResult)
    async def scan_file(
        body: Annotated[bodies.FileRequest, Form(media_type="multipart/form-data")],
        request: Request,
    ) -> Reply:
        """Check a document, an archive or a text file."""
        return await run(checks.scan_file, body, request)

    @routes.post("/scan/tools", response_model=bodies.ToolsResult)
    async def scan_tools(body: bodies.ToolsRequest, request: Request) -> Reply:
        """Check tool definitions."""
        return await run(checks.scan_tools, body, request)

    @routes.post("/check/messages", response_model=bodies.MessagesResult)
    async def check_messages(body: bodies.MessagesRequest, request: Request) -> Reply:
        """Clean a chat before it goes to the model."""
        return await run(checks.check_messages, body, request)

    @routes.post("/check/call", response_model=bodies.CallResult)
    async def check_call(body: bodies.CallRequest, request: Request) -> Reply:
        """Refuse a tool call that third-party text asked for and the user did not."""
        return await run(checks.check_call, body, request)

    return routes


def _reply(check: Callable[[BodyT], Json], body: BodyT) -> Reply:
    try:
        return Reply(check(body) | ({} if body.id is None else {"id": body.id}))
    except ScoutGuardError:
        raise
    except Exception as error:
        cause = type(error).__name__
    raise ScanFailed(f"the check raised {cause}")  # Without the cause: it may quote the text.


async def _on_thread(work: Callable[[], Reply]) -> Reply:
    """`off_loop`, except that cancelled work keeps its turn and its bytes until it has stopped."""
    cancelled = threading.Event()
    task = Task(work, cancelled)
    try:
        return await asyncio.wrap_future(task)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.gather(asyncio.wrap_future(task), return_exceptions=True)
        raise
