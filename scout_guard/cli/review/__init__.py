"""`scout-guard review`."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common
from scout_guard.cli.review import listing
from scout_guard.enforcement.audit.log import open_private
from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard
from scout_guard.review.events import read_logs
from scout_guard.review.groups import Group, find_group, group_events
from scout_guard.review.marks import Mark, mark_group, marks_on, require_texts, unmark_group
from scout_guard.settings import Settings

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def review(
    logs: Annotated[list[Path], typer.Argument(help="Audit logs, plain or gzipped.")],
    since: Annotated[
        str | None, typer.Option(help="An age such as 24h or 7d, or an ISO date or time in UTC.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many groups to list.")] = 20,
    show: Annotated[
        str | None, typer.Option(metavar="GROUP", help="List each event of a group.")
    ] = None,
    harmless: Annotated[
        list[str] | None, typer.Option(metavar="GROUP", help="Teach the guard to pass a group.")
    ] = None,
    attack: Annotated[
        list[str] | None, typer.Option(metavar="GROUP", help="Teach the guard to always cut it.")
    ] = None,
    unmark: Annotated[
        list[str] | None, typer.Option(metavar="GROUP", help="Forget what a group taught.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Write a report to this file.")] = None,
    store: common.StoreOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Group the findings of an audit log, and mark a group harmless or an attack."""
    start = _moment(since) if since else None
    log = read_logs(logs)
    if html and html.exists() and any(map(html.samefile, logs)):
        raise ConfigurationError("--html would overwrite the log")
    for warning in listing.warnings(log):
        common.complain(warning)
    groups = group_events(log.events, start)
    orders = _orders(groups, harmless or (), attack or (), unmark or ())
    shown = find_group(groups, show) if show is not None else None

    marks: dict[str, Mark] = {}
    if orders or Settings.load(config, store=store).store:
        guard = _guard(store, config)
        for group, mark in orders:
            if mark:
                print(*listing.marked(group, mark, mark_group(guard, group, mark)), sep="\n")
            else:
                print(f"{group.id}: forgot {listing.plural(unmark_group(guard, group), 'example')}")
        marks = marks_on(groups, guard.learned())
    if shown:
        print(*listing.events(shown), sep="\n")
    if html:
        from scout_guard.cli.review.page import render

        with open(html, "w", encoding="utf-8", opener=open_private) as file:
            file.write(render(logs, log, groups, marks))
        print(f"Wrote {common.printable(str(html))}.")
    if not (orders or shown or html):
        print(*listing.overview(groups, marks, limit), sep="\n")


def _orders(
    groups: Sequence[Group], harmless: Sequence[str], attack: Sequence[str], unmark: Sequence[str]
) -> list[tuple[Group, Mark | None]]:
    """All are checked before any is carried out."""
    names: dict[Mark | None, Sequence[str]] = {"harmless": harmless, "attack": attack, None: unmark}
    orders = [(find_group(groups, name), mark) for mark in names for name in names[mark]]
    if len({group.id for group, _ in orders}) < len(orders):
        raise ConfigurationError("a group is named twice")
    for group, _ in orders:
        require_texts(group)
    return orders


def _guard(store: str | None, config: Path | None) -> Guard:
    from scout_guard.routing.stores.chroma import require_persistent

    guard = Guard(store=store, config=config)
    require_persistent(guard.store)
    return guard


def _moment(text: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+) ?([mhdw])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(text.strip())
    except (ValueError, OverflowError):
        raise ConfigurationError(
            "--since is an age such as 30m, 24h, 7d or 2w, or a time such as 2027-01-31T09:00"
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
