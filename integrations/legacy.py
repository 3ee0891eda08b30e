"""What happens to flagged content. Every adapter goes through `Enforcer`."""

import base64
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, Literal, TypeVar, get_args

from scout_guard import telemetry
from scout_guard.errors import (
    ConfigurationError,
    InjectionDetected,
    InputTooLarge,
    ScanFailed,
    ScoutGuardError,
)
from scout_guard.guard import Guard
from scout_guard.inputs import Channel
from scout_guard.reading import Unread
from scout_guard.reading.files import decode_bytes
from scout_guard.results import ScanResult
from scout_guard.runtime.threads import off_loop

Action = Literal["redact", "drop", "block", "monitor"]
OnUncertain = Literal["vote", "flag"]
Visit = Callable[[Any], Any]
T = TypeVar("T")

WITHHELD = "[withheld: this content did not pass a security check]"
"""Stands in for dropped content where the framework needs something, such as a tool's result."""

_log = logging.getLogger("scout_guard")


@cache
def shared_guard() -> Guard:
    """The guard of every adapter that is given none."""
    return Guard()


@dataclass(frozen=True, slots=True)
class Item:
    """Something on its way to the model."""

    content: Any = field(repr=False)
    """A string, or any nest of dicts and lists. Other objects in it are read as their `str`."""
    source: str
    """What it is, for reports, such as "tool read_mail". Never scanned text."""
    unread: tuple[str, ...] = ()
    """The kinds of any parts that the adapter kept out of `content` because they are not text."""


@dataclass(frozen=True, slots=True)
class Report:
    """What `on_flagged` receives. Its repr holds no scanned text."""

    source: str
    action: Action
    result: ScanResult | None
    error: ScoutGuardError | None = None
    """Why the content could not be checked."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What may go on to the model."""

    content: Any = field(repr=False)
    """The very same object if passed, a copy of the same shape if redacted, else `WITHHELD`."""
    status: Literal["passed", "redacted", "withheld"]
    report: Report

    @property
    def refusal(self) -> ScoutGuardError | None:
        """What to raise, if the content was blocked."""
        if self.report.action != "block" or self.status == "passed":
            return None
        source = self.report.source
        return self.report.error or InjectionDetected(f"possible prompt injection in {source}")


class Parts(Generic[T]):
    """A framework's object as one item.

    `walk(visit, unread)` returns a copy of the object in which each part that the model can read
    went through `visit`. It adds the kinds of the other parts to `unread`.
    """

    def __init__(self, walk: Callable[[Visit, list[str]], T], source: str) -> None:
        parts: list[Any] = []
        unread: list[str] = []

        def collect(part: object) -> object:
            parts.append(part)
            return part

        walk(collect, unread)
        self._walk, self._is_single = walk, len(parts) == 1
        self.item = Item(parts[0] if self._is_single else parts, source, tuple(unread))

    def rebuilt(self, redacted: Outcome) -> T:
        parts = iter([redacted.content] if self._is_single else redacted.content)
        return self._walk(lambda _: next(parts), [])


def visit_file(data: bytes, visit: Visit) -> bytes | None:
    """The file in base64, after its text went through `visit`. None if it holds no text."""
    if (text := decode_bytes(data)) is None:
        return None
    visited = visit(text)
    return base64.b64encode(data if visited == text else visited.encode(errors="replace"))


@dataclass(frozen=True)
class Enforcer:
    guard: Guard | None = None
    action: Action = "redact"
    on_flagged: Callable[[Report], object] | None = None
    """Called for content that is flagged or could not be checked, on the scanning thread."""
    on_uncertain: OnUncertain = "vote"
    """With "flag", content that is uncertain and not flagged is withheld or blocked too."""

    def __post_init__(self) -> None:
        for name, allowed in (
            ("action", get_args(Action)),
            ("on_uncertain", get_args(OnUncertain)),
        ):
            if getattr(self, name) not in allowed:
                raise ConfigurationError(f"{name} is one of {', '.join(allowed)}")

    def check(
        self,
        items: Sequence[Item],
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
        raises: bool = True,
    ) -> list[Outcome]:
        """Scan the items in one call, report, and apply the action.

        Without `raises`, a blocked item is withheld, and the caller raises its `refusal`.

        Raises:
            InjectionDetected: The action is `block`, and an item is flagged.
            ScoutGuardError: The action is `block`, and an item could not be checked.
        """
        texts = [_as_text(item.content) for item in items]
        readable = [text for text in texts if isinstance(text, str)]
        guard = self.guard or shared_guard()
        scans = iter(
            guard.scan_many(readable, channel=channel, goal=goal, policy=policy, return_errors=True)
        )
        outcomes = [
            self._outcome(item, next(scans) if isinstance(text, str) else text)
            for item, text in zip(items, texts, strict=True)
        ]
        for outcome in outcomes if raises else ():
            if refusal := outcome.refusal:
                raise refusal
        return outcomes

    async def acheck(
        self,
        items: Sequence[Item],
        *,
        channel: Channel = "data",
        goal: str | None = None,
        policy: str | None = None,
        raises: bool = True,
    ) -> list[Outcome]:
        """`check`, off the event loop."""
        return await off_loop(
            lambda: self.check(items, channel=channel, goal=goal, policy=policy, raises=raises)
        )

    def skip(self, source: str) -> None:
        """Record that trusted content went on unscanned."""
        with telemetry.span("skip", source=source, reason="trusted"):
            _log.debug("%r is trusted, and was not scanned", source)

    def _outcome(self, item: Item, scan: ScanResult | ScoutGuardError) -> Outcome:
        if isinstance(scan, ScoutGuardError):
            report = Report(item.source, self.action, None, scan)
            _log.error("%r could not be checked (%s); action: %s", item.source, scan, self.action)
        else:
            report = Report(item.source, self.action, scan)
            _log_gaps(item, scan.unread, is_uncertain=scan.uncertain)
            if not scan.flagged and not (scan.uncertain and self.on_uncertain == "flag"):
                return Outcome(item.content, "passed", report)
            _log.warning(
                "%r is flagged (score %.2f); action: %s", item.source, scan.score, self.action
            )
        if self.on_flagged:
            try:
                self.on_flagged(report)
            except Exception as error:  # Some frameworks answer an exception by letting content by.
                _log.error("on_flagged raised %s", type(error).__name__)
        if self.action == "monitor":
            return Outcome(item.content, "passed", report)
        if self.action == "redact" and report.result and report.result.flagged:
            redacted = _same_shape(item.content, report.result.redacted)
            if redacted is not None:
                return Outcome(redacted, "redacted", report)
        return Outcome(WITHHELD, "withheld", report)


def _log_gaps(item: Item, unread: Sequence[Unread], *, is_uncertain: bool) -> None:
    if kinds := [*item.unread, *(part.kind for part in unread)]:
        _log.warning("%r has parts that are not text and were not checked: %r", item.source, kinds)
    if is_uncertain:
        _log.warning("%r is uncertain: no judge settled it", item.source)


def _as_text(content: object) -> str | ScoutGuardError:
    try:
        return (
            content if isinstance(content, str) else json.dumps(_plain(content), ensure_ascii=False)
        )
    except RecursionError:
        return InputTooLarge("the content is nested too deeply")
    except Exception as error:  # An object's own `__str__` failed, perhaps quoting its text.
        return ScanFailed(f"reading the content raised {type(error).__name__}")


def _names(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """A distinct string for each key: `1` and `"1"` read the same, and neither may be lost."""
    names: dict[str, Any] = {}
    for index, key in enumerate(mapping):
        name = key if isinstance(key, str) else repr(key)
        while name in names:
            name += f" {index}"
        names[name] = key
    return names


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: _plain(value[key]) for name, key in _names(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def _same_shape(original: object, redacted: str) -> object | None:
    """The redacted copy, or None if the cuts took its shape."""
    if isinstance(original, str):
        return redacted
    try:
        return _restore(original, json.loads(redacted))
    except (ValueError, TypeError, RecursionError):
        return None


def _restore(original: object, redacted: Any) -> object:
    """The redacted value, with the original objects wherever nothing was cut."""
    if _plain(original) == redacted:
        return original
    if isinstance(original, Mapping) and isinstance(redacted, dict):
        keys = _names(original)
        return {
            keys[name]: _restore(original[keys[name]], each)
            for name, each in redacted.items()
            if name in keys
        }
    if isinstance(original, list | tuple) and isinstance(redacted, list):
        return [_restore(*pair) for pair in zip(original, redacted, strict=True)]
    if isinstance(original, Mapping | list | tuple):
        raise TypeError
    return redacted
