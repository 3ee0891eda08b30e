"""Runs the service in this process."""

import ipaddress
import signal
import sys
from collections.abc import Callable

import uvicorn

from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard
from scout_guard.service.app import create_app
from scout_guard.service.gate import Limits

_DRAIN_SECONDS = 25


def run(
    make_guard: Callable[[], Guard], host: str, port: int, api_key: str | None, limits: Limits
) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests under way."""
    if not api_key and not _is_loopback(host):
        raise ConfigurationError(f"{host!r} is not a loopback address: set SCOUT_GUARD_API_KEY")
    app = create_app(make_guard(), api_key=api_key, limits=limits)
    # Uvicorn raises the signal again once it has drained. Unwinding lets the last spans out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.run(
        app,
        host=host,
        port=port,
        workers=1,
        access_log=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
