"""The guard over HTTP. Needs the `serve` extra."""

from scout_guard.errors import requires_extra

with requires_extra("serve"):
    from scout_guard.service.app import create_app
    from scout_guard.service.limits import Limits
    from scout_guard.service.server import run

__all__ = ["Limits", "create_app", "run"]
