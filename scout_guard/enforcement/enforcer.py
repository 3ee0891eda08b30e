"""Applies an adapter's options to what the guard finds. Every report is made here."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Self

from scout_guard import telemetry
from scout_guard.enforcement.inspection import Inspection, inspect
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.options import Options
from scout_guard.enforcement.parts import Item, Path, with_replacements
from scout_guard.enforcement.recent import Recent
from scout_guard.enforcement.reports import Action, Origin, Report, Status, log, publish
from scout_guard.enforcement.scanner import Scanner
from scout_guard.errors import ScoutGuardError
from scout_guard.inputs import Channel
from scout_guard.results import ScanResult
from scout_guard.runtime.threads import stop_if_cancelled


@dataclass(frozen=True, slots=True)
class Outcome:
    """What may go on to the model."""

    content: Any = field(repr=False)
    """The very same object if passed, a copy of the same shape if redacted, else `WITHHELD`."""
    report: Report
    """Made for every item, and published only if there is something to tell."""
    replacements: Mapping[Path, object] = field(default_factory=dict, repr=False)
    file_texts: Mapping[Path, str] = field(default_factory=dict, repr=False)

    @property
    def status(self) -> Status:
        return self.report.status


@dataclass(frozen=True)
class Enforcer:
    """Its methods block, so async hooks call them through `off_loop`."""

    scanner: Scanner
    options: Options = field(default_factory=Options)
    memory: Recent[Any] = field(default_factory=Recent, repr=False)
    """Verdicts on messages and definitions, which come back on every turn."""

    def using(self, **substitutes: Action) -> Self:
        """An enforcer for a hook that cannot do every action: `using(redact="drop")`."""
        changes: dict[str, Any] = {"substitutes": substitutes}
        return replace(self, options=replace(self.options, **changes))

    @property
    def scope(self) -> str:
        """All that a remembered verdict depends on, besides the content."""
        options = self.options
        actions = options.action_on("user"), options.action_on("data")
        tools = sorted(options.trusted_tools), options.tool_channels
        gaps = options.on_uncertain, options.on_unread
        return repr((self.scanner.revision, actions, tools, gaps))

    def check(self, items: Sequence[Item], policy: str | None = None) -> list[Outcome]:
        """Scan, report and apply the action. A blocked item is withheld: see `raise_refusal`."""
        # Outside any trace, each scan's own would be over before the audit log could name it.
        needs_trace = self.scanner.audit and items and not telemetry.trace_id()
        with telemetry.span("check") if needs_trace else nullcontext():
            inspections = inspect(self.scanner, items, policy, self.options.withholds)
            stop_if_cancelled()  # Or each scan that was cut short would be reported as a failure.
            return [self._outcome(*pair) for pair in zip(items, inspections, strict=True)]

    def skip(self, origin: Origin) -> None:
        """Record that trusted content went on unscanned."""
        with telemetry.span("skip", source=str(origin), reason="trusted"):
            log.debug("%r is trusted, and was not scanned", str(origin))

    def report(self, report: Report, texts: Sequence[str] = ()) -> None:
        """Publish a report. `texts` has the string that each finding indexes, for the audit log."""
        if audit := self.scanner.audit:
            audit.write(report, texts)
        publish(report, self.options.on_flagged)

    def report_scan(
        self, origin: Origin, channel: Channel, text: str, scan: ScanResult | ScoutGuardError
    ) -> None:
        """Report a scan whose result goes back to a caller, who decides what to do about it."""
        found, action = Inspection(self.options.withholds), self.options.action_on(channel)
        if isinstance(scan, ScoutGuardError):
            found.error = scan
        else:
            found.add_text((), text, scan)
        is_cut = action == "redact" and found.findings
        self._report_on(found, origin, channel, action, "redacted" if is_cut else "passed")

    def _report_on(
        self, found: Inspection, origin: Origin, channel: Channel, action: Action, status: Status
    ) -> Report:
        """Published only if there is something to tell."""
        origin = _without_flagged_names(origin, found)
        if found.error:
            error = type(found.error)(*found.error.args)  # A traceback's frames hold the text.
            report = Report(origin, channel, action, status, error=error)
        else:
            report = Report(origin, channel, action, status, found.result)
        if found.error or found.unread or any(s.flagged or s.uncertain for s in found.scans):
            self.report(report, [] if found.error else [place.string for place in found.places])
        return report

    def _outcome(self, item: Item, found: Inspection) -> Outcome:
        action = self.options.action_on(item.channel)
        status = self._status(action, found)
        report = self._report_on(found, item.origin, item.channel, action, status)
        if status == "withheld":
            return Outcome(WITHHELD, report)
        replacements = found.replacements if status == "redacted" else {}
        content = with_replacements(item.content, replacements)
        return Outcome(content, report, replacements, found.file_texts)

    def _status(self, action: Action, found: Inspection) -> Status:
        if action == "monitor":
            return "passed"
        is_doubted = any(scan.uncertain and not scan.flagged for scan in found.scans)
        if found.error or not found.is_separable:
            return "withheld"
        if is_doubted and self.options.on_uncertain == "flag":
            return "withheld"
        if not found.replacements:
            return "passed"
        is_flagged = any(scan.flagged for scan in found.scans)
        return "withheld" if action == "block" or (action == "drop" and is_flagged) else "redacted"


def first_refusal(reports: Iterable[Report]) -> ScoutGuardError | None:
    return next(filter(None, (report.refusal for report in reports)), None)


def raise_refusal(outcomes: Iterable[Outcome]) -> None:
    """Raise `InjectionDetected`, or the reason why it could not be checked, for a blocked item."""
    if refusal := first_refusal(outcome.report for outcome in outcomes):
        raise refusal


def _without_flagged_names(origin: Origin, found: Inspection) -> Origin:
    """A third party may choose a document's id or a tool's name, and put its attack there."""
    flagged = {place.string for place in found.places}
    names: dict[str, Any] = {n: None for n in ("tool", "document") if getattr(origin, n) in flagged}
    return replace(origin, **names) if names else origin
