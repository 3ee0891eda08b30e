"""`scout-guard scan`."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scout_guard.cli import common, rendering
from scout_guard.cli.baseline import Baseline
from scout_guard.cli.batch import scan_files
from scout_guard.cli.file_reports import CLEAN, FLAGGED, UNCHECKED, FileReport
from scout_guard.cli.sarif import SarifLog
from scout_guard.cli.walk import Walk
from scout_guard.errors import ConfigurationError
from scout_guard.guard import Guard


class Format(StrEnum):
    text = "text"
    json = "json"
    sarif = "sarif"


def scan(
    paths: Annotated[
        list[Path], typer.Argument(help="Files, folders, or - for standard input.", readable=False)
    ],
    output: Annotated[Format, typer.Option("--format", help="json: an object a line.")] = (
        Format.text
    ),
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Leave out files that pass.")
    ] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show the route.")] = False,
    redact: Annotated[
        bool, typer.Option("--redact", help="Print the text without its findings.")
    ] = False,
    exclude: Annotated[
        list[str] | None, typer.Option(help="A pattern as in .gitignore; repeat it.")
    ] = None,
    gitignore: Annotated[bool, typer.Option(help="Leave out what Git ignores.")] = True,
    baseline: Annotated[Path | None, typer.Option(help="A file of accepted findings.")] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Accept what is found, in --baseline.")
    ] = False,
    channel: Annotated[
        common.ChannelName | None,
        typer.Option(help="Default: instructions for AGENTS.md and the like, data for the rest."),
    ] = None,
    goal: Annotated[str | None, typer.Option(help="The user's task.")] = None,
    tau: common.TauOption = None,
    detectors: common.DetectorsOption = None,
    store: common.StoreOption = None,
    predictor: common.PredictorOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Scan for prompt injection. Exits 1 on a finding, else 2 if a file went unchecked, else 0."""
    if output is Format.sarif and (as_json or redact or explain):
        raise ConfigurationError("--format sarif does not go with --json, --redact or --explain")
    if update_baseline and not baseline:
        raise ConfigurationError("--update-baseline needs --baseline FILE")
    output = Format.json if as_json else output
    walk = Walk(exclude or (), follow_gitignore=gitignore)
    files = list(walk.files(paths))
    if not files and not (walk.left_out and exclude):
        hint = "; --no-gitignore includes what Git ignores" if walk.left_out else ""
        raise ConfigurationError(f"there are no files to scan{hint}")
    accepted = baseline and Baseline(baseline, may_be_new=update_baseline)
    files = accepted.without_itself(files) if accepted else files
    guard = Guard(tau=tau, detectors=detectors, store=store, predictor=predictor, config=config)
    reports = scan_files(guard, files, channel.value if channel else None, goal)
    if accepted:
        reports = _against(accepted, reports, update=update_baseline)

    statuses: Counter[int] = Counter()
    log = SarifLog()
    for report, _ in zip(reports, common.with_progress(files, "Scanning"), strict=True):
        statuses[report.status] += 1
        if report.error:
            common.complain(f"{report.path}: {report.error}")
        if output is Format.sarif:
            log.add(report)
        elif quiet and report.status == CLEAN and not redact:
            continue
        elif output is Format.json:
            print(json.dumps(report.to_dict(route=explain, redacted=redact)))
        else:
            _show(report, explain=explain, redact=redact)
    if output is Format.sarif:
        print(json.dumps(log.to_dict(), indent=2))
    elif output is Format.text and (len(files) > 1 or walk.left_out) and not (redact or quiet):
        print(rendering.summary(statuses, walk.left_out))
    raise typer.Exit(FLAGGED if statuses[FLAGGED] else UNCHECKED if statuses[UNCHECKED] else CLEAN)


def _against(
    baseline: Baseline, reports: Iterable[FileReport], *, update: bool
) -> Iterator[FileReport]:
    for report in reports:
        if update:
            baseline.accept(report)
        yield baseline.apply(report)
    if update:
        baseline.save()


def _show(report: FileReport, *, explain: bool, redact: bool) -> None:
    if not (result := report.result):
        return
    lines = [*rendering.describe(report), *(rendering.explain(result.route) if explain else ())]
    # With --redact, standard output is the text alone, ready for a pipe.
    print(*lines, sep="\n", file=sys.stderr if redact else sys.stdout)
    if redact and sys.stdout.isatty():
        print(*map(common.printable, result.redacted.splitlines()), sep="\n")
    elif redact:
        sys.stdout.buffer.write(result.redacted.encode(errors="replace"))
