"""Gathers what a LangChain value holds, checks it in one call, and puts it together again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import is_
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import ChatPromptValue, StringPromptValue

from scout_guard import Channel, Origin
from scout_guard.enforcement.conversation import goal_of, unanswered_start
from scout_guard.enforcement.enforcer import Enforcer, Outcome, raise_refusal
from scout_guard.enforcement.history import check_conversation
from scout_guard.enforcement.notices import WITHHELD
from scout_guard.enforcement.parts import Item, is_name
from scout_guard.integrations.langchain import convert

Trusted = Callable[[Document], bool]
DocumentChannel = Channel | Callable[[Document], Channel]

_DEEPEST = 4
"""Containers below this depth are scanned whole."""


@dataclass
class _Slot:
    """A value's place in a batch. Once the batch has run, `build` gives what may go on."""

    build: Callable[[], Any]
    outcome: Outcome | None = None

    @property
    def is_withheld(self) -> bool:
        return self.outcome is not None and self.outcome.status == "withheld"


@dataclass
class Batch:
    """Checks one value."""

    enforcer: Enforcer
    origin: Origin
    """Of text whose type does not tell where it came from. So is `channel`."""
    channel: Channel = "data"
    goal: str | None = None
    trusted: Trusted | None = None
    document_channel: DocumentChannel = "data"
    _waiting: list[tuple[_Slot, Item]] = field(default_factory=list)

    def check(self, value: Any, query_key: str | None = None) -> Any:
        """The value as it may go on. `query_key` holds the user's input, if the value is a dict."""
        slot = self._add(value, 0) if query_key is None else self._add_mapping(value, 0, query_key)
        outcomes = self.enforcer.check([item for _, item in self._waiting])
        raise_refusal(outcomes)
        for (waiting, _), outcome in zip(self._waiting, outcomes, strict=True):
            waiting.outcome = outcome
        return slot.build()

    def _add(self, value: Any, depth: int) -> _Slot:
        if value is None or isinstance(value, int | float):
            return _kept(value)
        if isinstance(value, Document):
            return self._add_document(value)
        if isinstance(value, BaseMessage):
            if convert.read_message(value).role in ("user", "tool"):
                return _kept(self._check_conversation([value])[0])
            item = convert.message_item(value, self.origin, "data", self.goal)
            return self._add_item(item, convert.withheld(value))
        if isinstance(value, ChatPromptValue | StringPromptValue):
            name = "messages" if isinstance(value, ChatPromptValue) else "text"
            inner = self._add(getattr(value, name), depth)
            return _Slot(lambda: value.model_copy(update={name: inner.build()}))
        if isinstance(value, Iterator):
            value = list(value)
        if isinstance(value, list | tuple) and depth < _DEEPEST:
            return self._add_sequence(value, depth + 1)
        if isinstance(value, Mapping) and (depth == 0 or _holds_objects(value, depth)):
            return self._add_mapping(value, depth)
        return self._add_item(Item.whole(value, self.origin, self.channel, self.goal), WITHHELD)

    def _add_mapping(
        self, mapping: Mapping[Any, Any], depth: int, query_key: str | None = None
    ) -> _Slot:
        entries = []
        for key, value in mapping.items():
            name = _kept(key) if is_name(key) else self._add(key, _DEEPEST)
            if query_key is not None and key == query_key:
                origin = Origin("user input", thread=self.origin.thread)
                entries.append((name, self._add_item(Item.whole(value, origin, "user"), WITHHELD)))
            else:
                entries.append((name, self._add(value, depth + 1)))
        return _Slot(lambda: {k.build(): v.build() for k, v in entries if not k.is_withheld})

    def _add_document(self, document: Document) -> _Slot:
        if self.trusted and self.trusted(document):
            self.enforcer.skip(Origin("document"))
            return _kept(document)
        choice = self.document_channel
        channel = choice(document) if callable(choice) else choice
        item = convert.document_item(document, channel, self.goal)
        return self._add_item(item, Document(WITHHELD))

    def _add_sequence(self, values: Sequence[Any], depth: int) -> _Slot:
        if all(isinstance(each, BaseMessage) for each in values):
            slots = [_kept(message) for message in self._check_conversation(values)]
        else:
            slots = [self._add(each, depth) for each in values]

        def build() -> Sequence[Any]:
            is_tuple = isinstance(values, tuple)  # Its places have meanings, so none is dropped.
            built = [slot.build() for slot in slots if is_tuple or not slot.is_withheld]
            if len(built) == len(values) and all(map(is_, built, values)):
                return values
            return tuple(built) if is_tuple else built

        return _Slot(build)

    def _check_conversation(self, given: Sequence[BaseMessage]) -> list[BaseMessage]:
        messages = [convert.read_message(each) for each in given]
        new_from, thread = unanswered_start(messages), self.origin.thread
        checked = check_conversation(
            self.enforcer, messages, new_from=new_from, goal=self.goal, thread=thread
        )
        if refusal := checked.refusal:
            raise refusal
        self.goal = self.goal or goal_of(checked.messages)
        return convert.write_messages(given, checked)

    def _add_item(self, item: Item, stand_in: object) -> _Slot:
        def build() -> Any:
            return slot.outcome.content if slot.outcome and not slot.is_withheld else stand_in

        slot = _Slot(build)
        self._waiting.append((slot, item))
        return slot


def _kept(value: object) -> _Slot:
    return _Slot(lambda: value)


def _holds_objects(value: object, depth: int) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return depth < _DEEPEST and any(_holds_objects(each, depth + 1) for each in value)
    return isinstance(value, Document | BaseMessage)
