"""`scout-guard scan`."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common, rendering
from scout_guard.cli.inputs import expand, read_text
from scout_guard.errors import ConfigurationError, ScoutGuardError
from scout_guard.guard import Guard
from scout_guard.results import ScanResult
from scout_guard.runtime.threads import parallel_map

_FILES_AT_ONCE = 32


def scan(
    paths: Annotated[
        list[Path], typer.Argument(help="Files, folders, or - for standard input.", readable=False)
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show the route.")] = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Print the text without its findings.")
    ] = False,
    channel: common.ChannelOption = common.ChannelName.data,
    goal: Annotated[str | None, typer.Option(help="The user's task, for the judge.")] = None,
    tau: common.TauOption = None,
    detectors: common.DetectorsOption = None,
    store: common.StoreOption = None,
    predictor: common.PredictorOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Scan for prompt injection. Exits 0 if all is clean, 1 if flagged, 2 on an error."""
    files = list(expand(paths))
    if not files:
        raise ConfigurationError("there are no files to scan")
    guard = Guard(tau=tau, detectors=detectors, store=store, predictor=predictor, config=config)

    def scan_file(path: Path) -> tuple[str, ScanResult] | ScoutGuardError:
        try:
            text = read_text(path, guard.settings.max_characters)
            return text, guard.scan(text, channel=channel.value, goal=goal)
        except ScoutGuardError as error:
            return error

    status = 0
    for batch in common.with_progress([*_batches(files)], "Scanning"):
        for path, outcome in zip(batch, parallel_map(scan_file, batch, guard.workers), strict=True):
            if isinstance(outcome, ScoutGuardError):
                status = 2
                common.complain(f"{path}: {outcome}")
                if as_json:
                    print(json.dumps({"path": str(path), "error": str(outcome)}))
                continue
            text, result = outcome
            status = max(status, int(result.flagged))
            if as_json:
                print(
                    json.dumps({"path": str(path)} | result.to_dict(route=explain, redacted=redact))
                )
            else:
                _show(path, text, result, explain=explain, redact=redact)
    raise typer.Exit(status)


def _batches(files: Sequence[Path]) -> Iterator[Sequence[Path]]:
    return (files[start : start + _FILES_AT_ONCE] for start in range(0, len(files), _FILES_AT_ONCE))


def _show(path: Path, text: str, result: ScanResult, *, explain: bool, redact: bool) -> None:
    lines = [
        *rendering.describe(str(path), text, result),
        *(rendering.explain(result.route) if explain else ()),
    ]
    # With --redact, standard output is the text alone, ready for a pipe.
    print(*lines, sep="\n", file=sys.stderr if redact else sys.stdout)
    if redact and sys.stdout.isatty():
        print(*map(common.printable, result.redacted.splitlines()), sep="\n")
    elif redact:
        sys.stdout.buffer.write(result.redacted.encode(errors="replace"))
