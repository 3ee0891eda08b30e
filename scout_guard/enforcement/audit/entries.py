"""One line of the log."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from scout_guard import telemetry
from scout_guard.calls.result import CallSource
from scout_guard.enforcement.audit.excerpts import Excerpts, innermost, pattern
from scout_guard.enforcement.reports import Report
from scout_guard.inputs import Channel

MOST_FINDINGS = 100
"""On one line, so that one hostile document cannot fill the disk."""


class _Record(BaseModel):
    """Unknown keys are ignored, so that a later release's log opens too."""

    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)


class Source(_Record):
    """The fields of a report's `Origin`."""

    kind: str
    tool: str | None = None
    call: str | None = None
    document: str | None = None
    thread: str | None = None
    message: int | None = None
    digest: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.tool, self.document)))


class LoggedFinding(_Record):
    path: str = ""
    place: str | None = None
    start: int
    end: int
    reason: str
    detector: str
    score: float
    pattern: Annotated[str, Field(pattern=r"^[0-9a-f]{12}$")]
    """The same for findings on one channel that differ only in names, numbers and addresses."""
    excerpt: str | None = Field(None, repr=False)


class Entry(_Record):
    time: AwareDatetime
    source: Source
    channel: Channel
    action: str
    status: str
    reason: str
    """The riskiest finding's, or else "call", "error", "unread" or "uncertain"."""
    detail: str | None = None
    """A call's own reason, or why the scan or the judge failed."""
    asked_by: CallSource | None = None
    score: float | None = None
    votes: dict[str, float | None] = {}
    uncertain: bool = False
    unread: tuple[str, ...] = ()
    findings: tuple[LoggedFinding, ...] = ()
    omitted: int = 0
    """How many findings are past `MOST_FINDINGS`."""
    trace_id: str | None = None
    lost: int = 0
    """How many entries this guard failed to write since its last one."""

    @classmethod
    def of(cls, report: Report, texts: Sequence[str], *, excerpts: bool, lost: int = 0) -> Self:
        """`texts` has, for each of the report's findings, the string that its offsets index."""
        result, call = report.result, report.call
        checked = result or call
        findings = tuple(islice(_findings(report, texts, excerpts), MOST_FINDINGS))
        votes = result.route.votes if result else {}
        return cls(
            time=datetime.now(UTC),
            source=Source(**asdict(report.origin)),
            channel=report.channel,
            action=report.action,
            status=report.status,
            reason=_reason(report),
            detail=_detail(report),
            asked_by=call.source if call else None,
            score=round(result.score, 4) if result else None,
            votes={name: vote and round(vote, 4) for name, vote in votes.items()},
            uncertain=bool(checked and checked.uncertain),
            unread=tuple(sorted({part.kind for part in report.unread})[:MOST_FINDINGS]),
            findings=findings,
            omitted=sum(1 for each in report.findings for _ in innermost(each)) - len(findings),
            trace_id=telemetry.trace_id(),
            lost=lost,
        )


def _findings(report: Report, texts: Sequence[str], excerpts: bool) -> Iterator[LoggedFinding]:
    excerpts_of = cache(Excerpts)
    for outer, text in zip(report.findings, texts, strict=True):
        for finding, path in innermost(outer):
            excerpt = excerpts_of(text).at(path)
            yield LoggedFinding(
                path=outer.path,
                place=outer.place,
                start=outer.start,
                end=outer.end,
                reason=finding.reason,
                detector=finding.detector,
                score=round(finding.score, 4),
                pattern=pattern(excerpt, report.channel),
                excerpt=excerpt if excerpts else None,
            )


def _reason(report: Report) -> str:
    if report.error:
        return "error"
    if report.origin.kind == "call":
        return "call"
    if report.findings:
        return max(report.findings, key=lambda finding: finding.score).reason
    return "unread" if report.unread else "uncertain"


def _detail(report: Report) -> str | None:
    if report.error:
        return type(report.error).__name__
    if report.call:
        return report.call.reason
    return report.result.route.judge_error if report.result else None
