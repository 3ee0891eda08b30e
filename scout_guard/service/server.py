"""Runs the service in this process."""

import ipaddress
import signal
import sys
from collections.abc import Callable

import uvicorn

from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard
from scout_guard.service.app import create_app
from scout_guard.service.limits import Limits


def run(
    make_guard: Callable[[], Guard],
    host: str,
    port: int,
    api_key: str | None,
    limits: Limits,
    drain_seconds: int = 25,
) -> None:
    """Serve until SIGINT or SIGTERM, then give the requests under way time to finish."""
    if not api_key and not _is_loopback(host):
        raise ConfigurationError(f"{host!r} is not a loopback address: set SCOUT_GUARD_API_KEY")
    # Uvicorn raises the signal again once it has drained. A normal exit waits for the scans that
    # were cut short, and lets the last spans out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.run(
        create_app(make_guard(), api_key=api_key, limits=limits),
        host=host,
        port=port,
        workers=1,
        access_log=False,
        timeout_graceful_shutdown=drain_seconds,
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
