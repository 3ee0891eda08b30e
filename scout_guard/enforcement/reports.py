"""What the application and the log are told. Nothing here holds scanned text."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from scout_guard.calls.result import CallResult
from scout_guard.errors import InjectionDetected, ScanFailed, ScoutGuardError
from scout_guard.inputs import Channel
from scout_guard.reading import Unread
from scout_guard.results import Finding, ScanResult

Action = Literal["redact", "drop", "block", "monitor"]
Status = Literal["passed", "redacted", "withheld", "refused", "asked"]
"""What became of the content. The last two are for calls."""

log = logging.getLogger("scout_guard")

_TOOL_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_LONGEST_ID = 300


@dataclass(frozen=True, slots=True)
class Origin:
    """Where content came from. A name or an id that could carry a sentence is left out."""

    kind: str
    """Such as "user input", "attachment", "document", "tool", "definition" or "call"."""
    tool: str | None = None
    call: str | None = None
    """The id of the tool call."""
    document: str | None = None
    """The document's id, path or address."""
    thread: str | None = None
    """The id of the conversation."""
    message: int | None = None
    """The message's index in the conversation."""
    digest: str | None = None
    """Of a tool's definition, as `trusted_definitions` takes it."""

    def __post_init__(self) -> None:
        if self.tool is not None and not _TOOL_NAME.fullmatch(self.tool):
            object.__setattr__(self, "tool", None)
        for name in ("call", "document", "thread"):
            value = getattr(self, name)
            if value is not None and (len(value) > _LONGEST_ID or not value.isprintable()):
                object.__setattr__(self, name, None)

    def __str__(self) -> str:
        """For logs and exceptions. It has no ids, since frameworks show exceptions to the model."""
        tool = f"tool {self.tool}" if self.tool else "tool"
        labels = {"tool": tool, "definition": f"definition of {tool}", "call": f"call to {tool}"}
        return labels.get(self.kind, self.kind)


@dataclass(frozen=True, slots=True, kw_only=True)
class PartFinding(Finding):
    """A finding whose offsets index one string of the content, or one file's extracted text."""

    path: str
    """Which one, such as "page_content", "metadata.title" or "content[1].text"."""
    place: str | None = None
    """In a file, such as "page 2, annotations"."""


@dataclass(frozen=True, slots=True)
class Report:
    """What `on_flagged` receives."""

    origin: Origin
    channel: Channel
    action: Action
    """What the adapter is set to do."""
    status: Status
    result: ScanResult | None = None
    """Of all parts together, with the riskiest one's score and route. `redacted` is empty."""
    error: ScoutGuardError | None = None
    """Why the content could not be checked."""
    call: CallResult | None = None
    """For a tool call, what `Guard.check_call` found."""

    @property
    def source(self) -> str:
        """The origin in a few words, such as "tool read_mail"."""
        return str(self.origin)

    @property
    def findings(self) -> tuple[PartFinding, ...]:
        found = self.result.findings if self.result else ()
        return tuple(each for each in found if isinstance(each, PartFinding))

    @property
    def unread(self) -> tuple[Unread, ...]:
        return self.result.unread if self.result else ()

    @property
    def refusal(self) -> ScoutGuardError | None:
        """A new exception to raise, if the content was blocked."""
        if self.action != "block" or self.status != "withheld":
            return None
        if self.error:
            return type(self.error)(*self.error.args)
        if self.result and not self.result.flagged and not self.result.uncertain:
            return ScanFailed(f"{self.source} has a part that could not be read")
        return InjectionDetected(f"possible prompt injection in {self.source}")


def publish(report: Report, on_flagged: Callable[[Report], object] | None) -> None:
    _log(report)
    if on_flagged:
        try:
            on_flagged(report)
        except Exception as error:  # Some frameworks answer an exception by letting content by.
            log.error("on_flagged raised %s", type(error).__name__)


def _log(report: Report) -> None:
    source, status, result = report.source, report.status, report.result
    if report.error:
        log.error("%r could not be checked (%s): %s", source, report.error, status)
    call = report.call
    if cause := result.route.judge_error if result else call and call.judge_error:
        log.error("the judge failed on %r (%s): %s", source, cause, status)
    if call and not call.allowed:
        log.warning("%r was not asked for by the user (%s): %s", source, call.reason, status)
    if not result:
        return
    if reasons := sorted({each.reason for each in result.findings} - {"unjudged"}):
        why = f"{', '.join(reasons)}; score {result.score:.2f}"
        hint = f"; its digest is {report.origin.digest}" if report.origin.digest else ""
        log.warning("%r is flagged (%s): %s%s", source, why, status, hint)
    elif result.uncertain and not cause:
        log.warning("%r is uncertain, and no judge settled it: %s", source, status)
    if kinds := [part.kind for part in result.unread]:
        log.warning("%r has parts that were not checked: %r (%s)", source, kinds, status)
