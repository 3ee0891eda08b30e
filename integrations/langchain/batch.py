"""Gathers what a LangChain value holds, checks it in one call a channel, and puts it together."""

from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import is_
from typing import Any, Self, TypeVar

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.prompt_values import ChatPromptValue, StringPromptValue

from scout_guard import Action, Channel, Guard, Report, ScoutGuardError
from scout_guard.integrations.langchain import content
from scout_guard.integrations.legacy import WITHHELD, Enforcer, OnUncertain, Outcome, Parts, Visit

T = TypeVar("T")

_DEEPEST = 4
"""Containers below this depth are scanned whole."""
_LONGEST_NAME = 24


@dataclass(frozen=True)
class Rules:
    """An adapter's arguments."""

    enforcers: Mapping[Channel, Enforcer]
    trusted: Callable[[Document], bool] | None
    trusted_tools: frozenset[str]

    @classmethod
    def of(
        cls,
        guard: Guard | None,
        action: Action | None,
        on_flagged: Callable[[Report], object] | None,
        on_uncertain: OnUncertain,
        trusted: Callable[[Document], bool] | None = None,
        trusted_tools: Collection[str] = (),
    ) -> Self:
        data = Enforcer(guard, action or "redact", on_flagged, on_uncertain)
        user = replace(data, action=action or "block")
        return cls({"user": user, "data": data}, trusted, frozenset(trusted_tools))


@dataclass
class Slot:
    """A value's place in a batch. Once the batch has run, `value` is what may go on."""

    build: Callable[[], Any]
    outcome: Outcome | None = None
    is_history: bool = False

    @property
    def value(self) -> Any:
        return self.build()

    @property
    def is_withheld(self) -> bool:
        return self.outcome is not None and self.outcome.status == "withheld"


class Batch:
    def __init__(self, rules: Rules, goal: str | None = None) -> None:
        self._rules, self._goal = rules, goal
        self._waiting: dict[Channel, list[tuple[Slot, Parts[Any]]]] = {}

    def run(self) -> None:
        for channel, waiting in self._waiting.items():
            items = [parts.item for _, parts in waiting]
            check = self._rules.enforcers[channel].check
            self._settle(channel, check(items, **self._arguments(channel)))

    async def arun(self) -> None:
        for channel, waiting in self._waiting.items():
            items = [parts.item for _, parts in waiting]
            check = self._rules.enforcers[channel].acheck
            self._settle(channel, await check(items, **self._arguments(channel)))

    def refusal(self, *, with_history: bool = False) -> ScoutGuardError | None:
        """Flagged history is only withheld, or one blocked turn would block every later one."""
        for slot, _ in chain.from_iterable(self._waiting.values()):
            if slot.outcome and slot.outcome.refusal and (with_history or not slot.is_history):
                return slot.outcome.refusal
        return None

    def enforced(self, slot: Slot) -> Any:
        """The slot's value, unless anything in the batch was blocked."""
        if refusal := self.refusal():
            raise refusal
        return slot.value

    def add(self, value: Any, channel: Channel, source: str, depth: int = 0) -> Slot:
        """Add any value. `channel` is for text whose type does not tell where it came from."""
        if value is None or isinstance(value, int | float):
            return _kept(value)
        if isinstance(value, Document):
            return self._add_document(value)
        if isinstance(value, BaseMessage):
            return self.add_message(value, content.source_of(value))
        if isinstance(value, ChatPromptValue | StringPromptValue):
            field = "messages" if isinstance(value, ChatPromptValue) else "text"
            inner = self.add(getattr(value, field), channel, source, depth)
            return Slot(lambda: value.model_copy(update={field: inner.value}))
        if isinstance(value, Iterator):
            value = list(value)
        if isinstance(value, list | tuple) and depth < _DEEPEST:
            return self._add_sequence(value, channel, source, depth + 1)
        if isinstance(value, Mapping) and (depth == 0 or _holds_objects(value, depth)):
            return self.add_mapping(value, channel, source, depth=depth)
        return self._add(value, lambda each, visit, _: visit(each), WITHHELD, channel, source)

    def add_mapping(
        self,
        mapping: Mapping[Any, Any],
        channel: Channel,
        source: str,
        query_key: str | None = None,
        depth: int = 0,
    ) -> Slot:
        entries = []
        for key, value in mapping.items():
            is_name = isinstance(key, str) and key.isidentifier() and len(key) <= _LONGEST_NAME
            name = _kept(key) if is_name else self.add(key, channel, source, _DEEPEST)
            if query_key is not None and key == query_key:
                entries.append((name, self.add(value, "user", "user input")))
            else:
                entries.append((name, self.add(value, channel, source, depth + 1)))
        return Slot(lambda: {key.value: each.value for key, each in entries if not key.is_withheld})

    def add_message(
        self, message: BaseMessage, source: str, channel: Channel | None = None
    ) -> Slot:
        channel = channel or ("user" if content.is_from_user(message) else "data")
        return self._add(message, content.walk_message, content.withheld(message), channel, source)

    def add_conversation(
        self, messages: Sequence[BaseMessage], checked: Container[bytes] = ()
    ) -> list[Slot]:
        """Add what the user and the tools said, unless its digest is in `checked`."""
        self._goal = self._goal or content.goal_of(messages)
        start, slots = content.turn_start(messages), []
        for at, message in enumerate(messages):
            source = content.source_of(message)
            is_own = content.role_of(message) in ("system", "assistant")
            if is_own or (checked and content.digest(message) in checked):
                slot = _kept(message)
            elif isinstance(message, ToolMessage) and message.name in self._rules.trusted_tools:
                slot = self.skip(message, source)
            else:
                slot = self.add_message(message, source)
            slot.is_history = at < start
            slots.append(slot)
        return slots

    def skip(self, value: object, source: str) -> Slot:
        self._rules.enforcers["data"].skip(source)
        return _kept(value)

    def _add_document(self, document: Document) -> Slot:
        if self._rules.trusted and self._rules.trusted(document):
            return self.skip(document, "document")
        return self._add(document, content.walk_document, Document(WITHHELD), "data", "document")

    def _add_sequence(
        self, values: Sequence[Any], channel: Channel, source: str, depth: int
    ) -> Slot:
        is_conversation = all(isinstance(each, BaseMessage) for each in values)
        if is_conversation:
            slots = self.add_conversation(values)
        else:
            slots = [self.add(each, channel, source, depth) for each in values]

        def build() -> Sequence[Any]:
            # A tuple's places have meanings, and a tool call must keep its answer.
            keeps_places = is_conversation or isinstance(values, tuple)
            built = [slot.value for slot in slots if keeps_places or not slot.is_withheld]
            if len(built) == len(values) and all(map(is_, built, values)):
                return values
            return tuple(built) if isinstance(values, tuple) else built

        return Slot(build)

    def _add(
        self,
        value: T,
        walk: Callable[[T, Visit, list[str]], T],
        stand_in: T,
        channel: Channel,
        source: str,
    ) -> Slot:
        parts = Parts(partial(walk, value), source)

        def build() -> T:
            if slot.outcome is None or slot.is_withheld:
                return stand_in
            return value if slot.outcome.status == "passed" else parts.rebuilt(slot.outcome)

        slot = Slot(build)
        self._waiting.setdefault(channel, []).append((slot, parts))
        return slot

    def _arguments(self, channel: Channel) -> dict[str, Any]:
        goal = self._goal if channel == "data" else None
        return {"channel": channel, "goal": goal, "raises": False}

    def _settle(self, channel: Channel, outcomes: Sequence[Outcome]) -> None:
        for (slot, _), outcome in zip(self._waiting[channel], outcomes, strict=True):
            slot.outcome = outcome


def _kept(value: object) -> Slot:
    return Slot(lambda: value)


def _holds_objects(value: object, depth: int) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return depth < _DEEPEST and any(_holds_objects(each, depth + 1) for each in value)
    return isinstance(value, Document | BaseMessage)
