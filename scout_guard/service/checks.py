"""What each endpoint does. These calls block, and each gives the JSON of its reply."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from scout_guard.enforcement import chat
from scout_guard.enforcement.definitions import ToolDefinition
from scout_guard.enforcement.enforcer import Enforcer
from scout_guard.enforcement.options import Options
from scout_guard.enforcement.reports import Origin, Report
from scout_guard.errors import InjectionDetected, InputTooLarge, ScoutGuardError
from scout_guard.guard import Guard
from scout_guard.inputs import Channel
from scout_guard.results import ScanResult
from scout_guard.runtime.threads import stop_if_cancelled
from scout_guard.service import bodies
from scout_guard.service.limits import Limits
from scout_guard.service.metrics import Metrics

Json = dict[str, Any]
Outcome = ScanResult | ScoutGuardError


class Checks:
    def __init__(self, guard: Guard, limits: Limits, metrics: Metrics) -> None:
        self._guard, self._limits, self._metrics = guard, limits, metrics
        self._enforcer = Enforcer(guard, Options(on_flagged=metrics.count_report))

    def scan(self, asked: bodies.ScanRequest) -> Json:
        [outcome] = self._scan_many([asked.text], asked)
        self._record(Origin("text", document=asked.id), asked.channel, asked.text, outcome, asked)
        if isinstance(outcome, ScoutGuardError):
            raise outcome
        return _as_json(outcome, asked)

    def scan_batch(self, asked: bodies.BatchRequest) -> Json:
        self._check_count(asked.texts)
        outcomes = self._scan_many(asked.texts, asked)
        for at, (text, outcome) in enumerate(zip(asked.texts, outcomes, strict=True)):
            origin = Origin("text", document=asked.id, message=at)
            self._record(origin, asked.channel, text, outcome, asked)
        return {"results": [_as_json(outcome, asked) for outcome in outcomes]}

    def scan_file(self, asked: bodies.FileRequest) -> Json:
        origin, stream = Origin("file", document=asked.id), io.BytesIO(asked.file.file.read())
        stream.name = asked.file.filename  # Its ending tells some formats apart.
        try:
            result = self._guard.scan_file(
                stream, channel=asked.channel, goal=asked.goal, policy=asked.policy
            )
        except ScoutGuardError as error:
            self._record(origin, asked.channel, "", error, asked)
            raise
        self._record(origin, asked.channel, result.text, result, asked)
        return result.to_dict(route=asked.explain, redacted=asked.redact, text=asked.redact)

    def scan_tools(self, asked: bodies.ToolsRequest) -> Json:
        self._check_count(asked.tools)
        results = []
        for tool in [ToolDefinition.of(each) for each in asked.tools]:
            origin = Origin("definition", tool.name, document=asked.id, digest=tool.digest)
            outcome: Outcome
            try:
                outcome = result = self._guard.scan_tool(tool)
                text = result.text
            except ScoutGuardError as error:
                outcome, text = error, ""
            self._record(origin, "tool_definition", text, outcome, asked)
            results.append(_as_json(outcome, asked))
        return {"results": results}

    def check_messages(self, asked: bodies.MessagesRequest) -> Json:
        chosen = asked.model_dump(exclude={"id", "messages"})
        enforcer = replace(self._enforcer, options=replace(self._enforcer.options, **chosen))
        try:
            cleaned = chat.check_messages(enforcer, asked.messages, asked.id)
        except InjectionDetected:
            self._metrics.checks.labels("messages", "blocked").inc()
            return {"blocked": True, "messages": None, "changed": []}
        changed = [at for at, each in enumerate(cleaned) if each is not asked.messages[at]]
        self._metrics.checks.labels("messages", "changed" if changed else "passed").inc()
        return {"blocked": False, "messages": cleaned, "changed": changed}

    def check_call(self, asked: bodies.CallRequest) -> Json:
        call = self._guard.check_call(
            asked.name, asked.arguments, asked.messages, tools=asked.tools
        )
        stop_if_cancelled()
        self._metrics.checks.labels("call", "allowed" if call.allowed else "refused").inc()
        if call.judge_error:
            self._metrics.judge_failures.labels(call.judge_error).inc()
        if not call.allowed:
            origin = Origin("call", asked.name, asked.id)
            self._enforcer.report(Report(origin, "data", "redact", "refused", call=call))
        return call.to_dict()

    def _scan_many(self, texts: list[str], asked: bodies.ScanOptions) -> Sequence[Outcome]:
        return self._guard.scan_many(
            texts, channel=asked.channel, goal=asked.goal, policy=asked.policy, return_errors=True
        )

    def _check_count(self, batch: Sequence[object]) -> None:
        if len(batch) > self._limits.batch:
            raise InputTooLarge(f"a batch holds at most {self._limits.batch:,} items")

    def _record(
        self, origin: Origin, channel: Channel, text: str, outcome: Outcome, asked: bodies.Output
    ) -> None:
        stop_if_cancelled()  # A scan that was cut short did not fail.
        self._metrics.checks.labels(origin.kind, _verdict(outcome)).inc()
        options = replace(self._enforcer.options, action="redact" if asked.redact else "monitor")
        replace(self._enforcer, options=options).report_scan(origin, channel, text, outcome)


def _verdict(outcome: Outcome) -> str:
    if isinstance(outcome, ScoutGuardError):
        return "failed"
    if outcome.flagged:
        return "flagged"
    if any(part.is_document for part in outcome.unread):
        return "unread"
    return "uncertain" if outcome.uncertain else "clean"


def _as_json(outcome: Outcome, asked: bodies.Output) -> Json:
    if isinstance(outcome, ScoutGuardError):
        return {"flagged": True, "error": type(outcome).__name__, "detail": str(outcome)}
    return outcome.to_dict(route=asked.explain, redacted=asked.redact)
