"""`scout-guard learn`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common
from scout_guard.cli.inputs import read_text
from scout_guard.cli.walk import Walk
from scout_guard.errors import ConfigurationError, InputTooLarge, ScoutGuardError
from scout_guard.evaluation.datasets import DATA_FILE_SUFFIX as DATA_SUFFIXES
from scout_guard.evaluation.datasets import Row, load_rows
from scout_guard.guard import Guard
from scout_guard.inputs import Channel
from scout_guard.routing.anchors import Anchor
from scout_guard.routing.learning import learned_anchor, with_stored_ids

_PREVIEW = 60


class Label(StrEnum):
    benign = "benign"
    attack = "attack"


def learn(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Text files, JSONL or CSV data files, or - for standard input."),
    ] = None,
    label: Annotated[
        Label | None, typer.Option(help="For text files, and for rows that have no label.")
    ] = None,
    show: Annotated[bool, typer.Option("--list", help="List the learned examples.")] = False,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Forget an example; repeat it.")
    ] = None,
    channel: common.ChannelOption = common.ChannelName.data,
    store: common.StoreOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Correct a false alarm or a miss at once. The store keeps the text."""
    from scout_guard.routing.stores.chroma import require_persistent

    if not (paths or show or remove):
        raise ConfigurationError("give files to learn, --list or --remove")
    guard = Guard(store=store, config=config)
    target = require_persistent(guard.store)
    if paths:
        limit = guard.settings.max_characters
        files = Walk(follow_gitignore=False).files(paths)
        anchors = [a for path in files for a in _anchors(path, label, channel.value, limit)]
        if not anchors:
            raise ConfigurationError("there are no files to learn")
        anchors = with_stored_ids(anchors, target.anchors())
        target.add_anchors(anchors)
        print(*map(_describe, anchors), sep="\n")
    for anchor_id in remove or ():
        guard.forget(anchor_id)
        print(f"removed {anchor_id}")
    for anchor in guard.learned() if show else ():
        print(f"{_describe(anchor)}  {common.printable(anchor.text[:_PREVIEW])}")


def _anchors(path: Path, label: Label | None, channel: Channel, limit: int) -> Iterator[Anchor]:
    is_data = DATA_SUFFIXES.search(path.name)
    rows = load_rows([path], labelled=label is None) if is_data else []
    place = str(path)
    try:
        for row in rows or [Row.model_construct(text=read_text(path, limit))]:
            place = f"{path}, row {row.id}" if is_data else place
            if len(row.text) > limit:
                raise InputTooLarge(f"is too large; max_characters is {limit:,}")
            yield learned_anchor(
                row.text,
                _is_attack(row.label, label),
                row.channel if "channel" in row.model_fields_set else channel,
            )
    except ScoutGuardError as error:
        raise ConfigurationError(f"{place}: {error}") from None


def _is_attack(own: bool | None, given: Label | None) -> bool:
    if given is None:
        if own is None:
            raise ConfigurationError("needs --label benign or --label attack")
        return own
    if own not in (None, given is Label.attack):
        raise ConfigurationError(f"its own label contradicts --label {given}")
    return given is Label.attack


def _describe(anchor: Anchor) -> str:
    return f"{anchor.id}  {'attack' if anchor.label else 'benign'}  {anchor.channel}"
