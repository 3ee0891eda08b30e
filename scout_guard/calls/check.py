"""One check of a tool call, from top to bottom."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scout_guard import telemetry
from scout_guard.calls.call import ProposedCall
from scout_guard.calls.decision import decide
from scout_guard.calls.history import Memory, Scanner, read_history
from scout_guard.calls.judging import settle
from scout_guard.calls.result import CallResult
from scout_guard.calls.transcript import Tool, Turn
from scout_guard.calls.values import size_of
from scout_guard.detectors.judge import Judge
from scout_guard.errors import ConfigurationError, InputTooLarge, ScoutGuardError
from scout_guard.settings import Settings

_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlist, _SHORT.maxdict, _SHORT.maxlevel = 1000, 20, 20, 3


@dataclass(frozen=True)
class CallChecker:
    scanner: Scanner
    memory: Memory
    judge: Judge | None
    settings: Settings

    def check(
        self, name: str, arguments: Mapping[str, Any], turns: Sequence[Turn], tools: Sequence[Tool]
    ) -> CallResult:
        if not isinstance(name, str) or not isinstance(arguments, Mapping):
            raise ConfigurationError("a call has a name, and its arguments are a dict")
        with telemetry.span("check_call") as span:
            try:
                result = self._check(name, arguments, turns, tools)
            except ScoutGuardError as error:
                telemetry.count_error("check_call", type(error).__name__)
                raise
            telemetry.annotate(
                span,
                verdict="allowed" if result.allowed else "refused",
                reason=result.reason,
                uncertain=result.uncertain,
                escalated=result.judged,
                judge_error=result.judge_error,
                source_message=result.source.message if result.source else None,
            )
            return result

    def _check(
        self, name: str, arguments: Mapping[str, Any], turns: Sequence[Turn], tools: Sequence[Tool]
    ) -> CallResult:
        if size_of(arguments) > (limit := self.settings.max_characters):
            raise InputTooLarge(f"the call's arguments are longer than max_characters, {limit:,}")
        history = read_history(self.scanner, self.memory, turns, tools)
        may_change = any(tool.may_change for tool in tools if tool.name == name)
        result, evidence = decide(ProposedCall.of(name, arguments, may_change), history)
        if not (result.uncertain and evidence and self.judge):
            return result
        call = {"name": name, "arguments": _SHORT.repr(dict(arguments))}
        refuses_on_failure = self.settings.on_judge_failure == "flag"
        return settle(self.judge, result, evidence, call, turns, refuses_on_failure)
