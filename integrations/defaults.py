"""What all adapters share."""

from functools import cache
from typing import Unpack

from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import Keywords, Options
from scout_guard.guard import Guard


@cache
def shared_guard() -> Guard:
    """The guard of every adapter that is given none."""
    return Guard()


def make_enforcer(guard: Guard | None, **options: Unpack[Keywords]) -> Enforcer:
    """The guard is loaded now, so that a bad setting fails at set-up and not in a run."""
    return Enforcer(guard or shared_guard(), Options(**options))
