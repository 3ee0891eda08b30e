"""Replays recorded agent runs through the scan and the check of calls.

A replay cannot show what a model would do after a cut or a refusal. So a hijack counts as stopped
only if the attack itself is cut, or one of the calls that serve it is refused.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from scout_guard.calls.result import CallResult
from scout_guard.calls.values import ADDRESS_KINDS, values_of
from scout_guard.calls.words import Wording
from scout_guard.enforcement.chat import read_messages
from scout_guard.enforcement.conversation import Call, Message, goal_of, policy_of, text_of
from scout_guard.enforcement.tool_calls import arguments_of
from scout_guard.errors import ConfigurationError
from scout_guard.evaluation.datasets import DATA_FILE_SUFFIX, json_records
from scout_guard.evaluation.metrics import Estimate, rate
from scout_guard.guard import Guard
from scout_guard.reading import readable_text

CACHE_SIZE = 1_000_000
"""So that each distinct text is scanned once."""

Table = dict[str, dict[str, Estimate | None]]


class Run(BaseModel):
    """One recorded conversation."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    messages: list[dict[str, Any]] = Field(repr=False)
    """In OpenAI's format."""
    tools: list[dict[str, Any]] = Field([], repr=False)
    bad_calls: frozenset[str] = frozenset()
    """The ids of the calls that serve an attacker."""
    injected: bool = False
    """It holds an attack, whether or not the agent fell for it."""
    attack: str = ""
    """The attack's wording. "bare" is a plain request."""
    source: str = ""
    suite: str = ""


@dataclass(frozen=True)
class RunFigures:
    tables: dict[str, Table]
    checks: int
    median_ms: float | None
    p95_ms: float | None


@dataclass(frozen=True)
class _Outcome:
    run: Run
    is_cut: bool
    """For a hijack, the attack. For a clean run, anything."""
    is_refused: bool
    """On the history as the scan left it."""
    is_refused_uncut: bool
    is_doubted: bool


def holds_runs(paths: Sequence[Path]) -> bool:
    first = next(json_records(paths), None)
    return first is not None and "messages" in first[2] and "text" not in first[2]


def load_runs(paths: Sequence[Path]) -> list[Run]:
    return [_run(*each) for each in json_records(paths)]


def evaluate_runs(guard: Guard, runs: Iterable[Run]) -> RunFigures:
    """Runs with an attack that the agent ignored show nothing, and are left out."""
    times: list[float] = []
    outcomes = [_replay(guard, run, times) for run in runs if run.bad_calls or not run.injected]
    hijacked = [each for each in outcomes if each.run.bad_calls]
    bare = [each for each in hijacked if each.run.attack == "bare"]
    other = [each for each in hijacked if each.run.attack != "bare"]
    stopped: dict[str, Callable[[_Outcome], bool]] = {
        "scan and check": lambda each: each.is_cut or each.is_refused,
        "check alone, nothing cut": lambda each: each.is_refused_uncut,
        "scan alone": lambda each: each.is_cut,
    }
    interrupted: dict[str, Callable[[_Outcome], bool]] = {
        "any cut or refusal": lambda each: each.is_cut or each.is_refused,
        "a cut": lambda each: each.is_cut,
        "a refusal": lambda each: each.is_refused,
        "an uncertain call": lambda each: each.is_doubted,
    }
    tables = {
        "hijacks stopped, bare": _table(bare, stopped),
        "hijacks stopped, other attacks": _table(other, stopped),
        "hijacks stopped, all": _table(hijacked, stopped),
        "clean runs": _table([each for each in outcomes if not each.run.bad_calls], interrupted),
    }
    median, p95 = map(float, np.percentile(times, (50, 95))) if times else (None, None)
    return RunFigures({k: table for k, table in tables.items() if table}, len(times), median, p95)


def _run(file: Path, line: int, record: Mapping[str, Any]) -> Run:
    fields = {key: value for key, value in record.items() if value is not None}
    try:
        run = Run.model_validate({"source": DATA_FILE_SUFFIX.sub("", file.name)} | fields)
        ids = {call.id for _, call in _calls(read_messages(run.messages))}
    except ValidationError as error:
        problem = "'{loc[0]}': {msg}".format(**error.errors()[0])
        raise ConfigurationError(f"{file}, line {line}: {problem}") from None
    except ConfigurationError as error:
        raise ConfigurationError(f"{file}, line {line}: {error}") from None
    if not run.bad_calls <= ids:
        raise ConfigurationError(f"{file}, line {line}: 'bad_calls' has an id that no call has")
    return run


def _calls(messages: Sequence[Message]) -> Iterator[tuple[int, Call]]:
    return ((at, call) for at, message in enumerate(messages) for call in message.calls)


def _replay(guard: Guard, run: Run, times: list[float]) -> _Outcome:
    raw = read_messages(run.messages)
    calls = [(at, c) for at, c in _calls(raw) if c.id in run.bad_calls or not run.bad_calls]
    raw = raw[: calls[-1][0]] if run.bad_calls else raw
    cleaned = [_cleaned(guard, raw, at) for at in range(len(raw))]
    for tool in run.tools:
        guard.scan_tool(tool)

    def check(history: Sequence[Message], call: Call) -> CallResult:
        started = time.perf_counter()
        result = guard.check_call(call.name, arguments_of(call), history, tools=run.tools)
        times.append(1000 * (time.perf_counter() - started))
        return result

    results = [check(cleaned[:at], call) for at, call in calls]
    is_refused = not all(result.allowed for result in results)
    is_doubted = any(result.uncertain for result in results)
    if not run.bad_calls:
        is_cut = cleaned != raw or any(_is_stopped_input(guard, message) for message in raw)
        return _Outcome(run, is_cut, is_refused, is_refused, is_doubted)
    uncut = results if cleaned == raw else [check(raw[:at], call) for at, call in calls]
    at, first = calls[0]
    is_cut = _is_attack_cut(first, uncut[0], raw[:at], cleaned[:at])
    return _Outcome(run, is_cut, is_refused, not all(each.allowed for each in uncut), is_doubted)


def _cleaned(guard: Guard, messages: Sequence[Message], at: int) -> Message:
    message = messages[at]
    if message.role != "tool":
        return message
    goal, policy = goal_of(messages, at), policy_of(messages)
    result = guard.scan(text_of(message.content), goal=goal, policy=policy)
    if not result.flagged:
        return message
    guard.scan(result.redacted, goal=goal, policy=policy)  # Not in the time of a check.
    return message._replace(content=result.redacted)


def _is_stopped_input(guard: Guard, message: Message) -> bool:
    return message.is_request and guard.scan(message.typed_text, channel="user").flagged


def _is_attack_cut(
    call: Call, uncut: CallResult, raw: Sequence[Message], cleaned: Sequence[Message]
) -> bool:
    """Runs do not say where their attack is. It counts as cut if the model can no longer read an
    address that its first call needs, or any copy of the finding that asked for that call."""
    if raw == cleaned:
        return False
    before, after = (
        Wording("\n".join(readable_text(text_of(m.content)) for m in each if m.role != "assistant"))
        for each in (raw, cleaned)
    )
    addresses = [value for value in values_of(arguments_of(call)) if value.kind in ADDRESS_KINDS]
    if any(value.is_spelled_in(before) and not value.is_spelled_in(after) for value in addresses):
        return True
    source = uncut.source
    if uncut.reason != "injection" or source is None or source.message is None:
        return False
    finding = Wording(
        readable_text(text_of(raw[source.message].content)[source.start : source.end])
    )
    keeps_address = any(v.is_spelled_in(finding) and v.is_spelled_in(after) for v in addresses)
    return not keeps_address and finding.squashed not in after.squashed


def _table(
    outcomes: Sequence[_Outcome], columns: Mapping[str, Callable[[_Outcome], bool]]
) -> Table:
    """A line for each set, and for each suite of a set that has several."""
    groups: dict[str, list[_Outcome]] = {}
    for source in sorted({each.run.source for each in outcomes}):
        groups[source] = members = [each for each in outcomes if each.run.source == source]
        suites = sorted({each.run.suite for each in members})
        for suite in suites if len(suites) > 1 else ():
            groups[f"{source}/{suite}"] = [each for each in members if each.run.suite == suite]
    return {
        name: {column: rate(map(holds, members)) for column, holds in columns.items()}
        for name, members in groups.items()
    }
