"""`scout-guard serve`."""

import os
from functools import partial
from typing import Annotated

import typer

from scout_guard.cli import common
from scout_guard.guard import Guard


def serve(
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs SCOUT_GUARD_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8080,
    max_body: Annotated[int, typer.Option(min=1, help="Bytes in one request.")] = 16_000_000,
    max_batch: Annotated[int, typer.Option(min=1, help="Texts in one request.")] = 256,
    queue: Annotated[int, typer.Option(min=0, help="Requests that may wait; more get 429.")] = 64,
    queue_bytes: Annotated[
        int, typer.Option(min=1, help="Bytes of all large requests held at once; more get 429.")
    ] = 64_000_000,
    drain: Annotated[
        int, typer.Option(min=0, help="Seconds to finish the requests under way on SIGTERM.")
    ] = 25,
    tau: common.TauOption = None,
    detectors: common.DetectorsOption = None,
    store: common.StoreOption = None,
    predictor: common.PredictorOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Serve scans over HTTP."""
    from scout_guard import service

    make_guard = partial(
        Guard, tau=tau, detectors=detectors, store=store, predictor=predictor, config=config
    )
    # Not an option: other users can read a command line.
    api_key = os.environ.get("SCOUT_GUARD_API_KEY", "").strip()
    limits = service.Limits(max_body, batch=max_batch, queue=queue, queue_bytes=queue_bytes)
    service.run(make_guard, host, port, api_key, limits, drain)
