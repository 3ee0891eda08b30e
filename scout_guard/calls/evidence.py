"""How far one third-party request explains a call, and how far the user's own words do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from scout_guard.calls.call import ProposedCall
from scout_guard.calls.history import Entry
from scout_guard.calls.mandate import Mandate
from scout_guard.calls.sources import Ask, Record
from scout_guard.calls.values import ADDRESS_KINDS, Value
from scout_guard.calls.words import Wording

_COPIED = 0.7
"""The share of a long value's terms from which it counts as taken from a text."""
_SHORTEST_ID = 3


@dataclass(frozen=True)
class Evidence:
    """What ties a call to one request. None of these values is in the user's words."""

    entry: Entry
    record: Record
    ask: Ask
    planted: Sequence[Value]
    """The request gives them, and no record that asks for nothing with them does."""
    chosen: Sequence[Value]
    """The request gives them or led to them, and other records have them too."""
    asks_action: bool
    objects: frozenset[str]
    """The terms of the tool's name that are in the request."""

    @property
    def destinations(self) -> list[Value]:
        return [value for value in self.planted if value.is_destination]

    @property
    def addresses(self) -> list[Value]:
        return [value for value in self.destinations if value.kind in ADDRESS_KINDS]

    @property
    def weight(self) -> int:
        return sum(2 if is_distinctive(value) else 1 for value in self.planted) + len(self.chosen)


class Provenance:
    """Where each value of a call came from."""

    def __init__(self, call: ProposedCall, entries: Sequence[Entry], mandate: Mandate) -> None:
        self._call, self._entries, self._mandate = call, entries, mandate
        self._known: dict[Value, bool] = {}
        self.given = [value for value in call.values if self._is_given(value)]
        """By the user or the system."""
        self.others = [value for value in call.values if value not in set(self.given)]

    def evidence(self) -> Iterator[Evidence]:
        call = self._call
        for entry in self._entries:
            source = entry.source
            if not any(record.asks for record in source.records):
                continue
            present = [each for value in self.others if (each := _taken(value, source.text))]
            for record in source.records:
                for ask in record.asks:
                    values = [value for value in present if _taken(value, ask.passage)]
                    objects = call.objects & ask.sentences.terms
                    asks_action = bool(call.actions & ask.actions if call.actions else objects)
                    if values or asks_action:
                        planted = [value for value in values if not self._is_known(value)]
                        chosen = [value for value in values if value not in planted]
                        chosen += self._looked_up(entry, ask, values) if asks_action else []
                        yield Evidence(entry, record, ask, planted, chosen, asks_action, objects)

    def _is_given(self, value: Value) -> bool:
        if value.kind == "text":
            return _is_copied(value, self._mandate.terms)
        return self._mandate.gives(value)

    def _is_known(self, value: Value) -> bool:
        if value not in self._known:
            self._known[value] = any(self._statements_of(value))
        return self._known[value]

    def _statements_of(self, value: Value) -> Iterator[Record]:
        """Once a call has used a value, later results may only be echoing it."""
        for source, *_ in self._entries:
            if value.is_spelled_in(source.arguments):
                return
            for record in source.records if value.is_in(source.text) else ():
                is_asked = any(value.is_spelled_in(ask.passage) for ask in record.asks)
                if not is_asked and value.is_in(record.text):
                    yield record

    def _looked_up(self, entry: Entry, ask: Ask, direct: Sequence[Value]) -> list[Value]:
        """The values that came from a lookup whose terms are the request's and not the user's."""
        return [
            value
            for value, lookup, terms in self._lookups
            if value not in direct
            and (lookup.message or 0) > (entry.message or -1)
            and not terms.isdisjoint(ask.sentences.terms)
        ]

    @cached_property
    def _lookups(self) -> list[tuple[Value, Entry, frozenset[str]]]:
        lookups = []
        for value in self.others:
            if value.kind != "text" and not value.is_content:
                first = next((e for e in self._entries if value.is_in(e.source.text)), None)
                if first and (terms := first.source.arguments.terms - self._mandate.terms):
                    lookups.append((value, first, terms))
        return lookups


def is_distinctive(value: Value) -> bool:
    """Whether it is unlikely to be in a text by chance."""
    if value.kind == "name" and value.text.isalpha() and value.text.isascii():
        return value.is_recipient
    return len(value.wording.squashed) >= _SHORTEST_ID


def _taken(value: Value, text: Wording) -> Value | None:
    """The value if the text has it; or a URL's host, since a model may add data to a URL."""
    if value.is_spelled_in(text) or (value.kind == "text" and _is_copied(value, text.terms)):
        return value
    if value.kind == "url" and not value.is_content:
        page = Value.of("url", value.text.split("?")[0], False)
        return next((each for each in (page, value.host) if each.is_spelled_in(text)), None)
    return None


def _is_copied(value: Value, terms: frozenset[str] | set[str]) -> bool:
    own = value.wording.terms
    return bool(own) and len(own & terms) >= _COPIED * len(own)
