"""How far one third-party request explains a call, and how far the user's own words do."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from scout_guard.calls.actions import objects_in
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
    nearby: Sequence[Value]
    """Elsewhere in its record, as a sender's address is."""
    asks_action: bool
    objects: frozenset[str]
    """The terms of the tool's name that are in the request."""

    def without(self, values: Set[Value]) -> "Evidence":
        planted, chosen, nearby = (
            [value for value in each if value not in values]
            for each in (self.planted, self.chosen, self.nearby)
        )
        return replace(self, planted=planted, chosen=chosen, nearby=nearby)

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
        given = set(self.given)
        self.others = [value for value in call.values if value not in given]

    def evidence(self) -> Iterator[Evidence]:
        for entry in self._entries:
            if records := [record for record in entry.source.records if record.asks]:
                present = self._taken(self.others, entry.source.text)
                for record in records:
                    within = self._taken(present, record.text)
                    for ask in record.asks:
                        if found := self._tie(entry, record, ask, within):
                            yield found

    def _tie(self, entry: Entry, record: Record, ask: Ask, within: list[Value]) -> Evidence | None:
        call = self._call
        objects = call.objects & ask.sentences.terms
        asks_action = bool(call.actions & ask.actions if call.actions else objects)
        if call.objects and call.name.lower() in ask.sentences.folded:
            objects, asks_action = call.objects, True
        elif objects and asks_action and call.actions and not ask.is_short:
            objects &= objects_in(ask.sentences.folded, call.actions)
        values = self._taken(within, ask.passage)
        if "pay" in call.actions and "send" in ask.actions:
            asks_action |= any(value.is_destination for value in values)
        if not (objects or len(values) > 1 or any(map(is_distinctive, values))):
            values = []  # A small number or a common word, alone, is there by chance.
        if not (values or asks_action or objects):
            return None
        # A listing may well recommend itself by its name. An address proves nothing of the kind.
        names = [v for v in values if not v.is_destination and ask.force != "finding"]
        stated = [value for value in names if value.is_in(record.statements)]
        chosen = [value for value in values if value in stated or self._is_known(value)]
        planted = [value for value in values if value not in chosen]
        chosen += self._looked_up(entry, ask, values) if asks_action else []
        nearby = [v for v in within if v.is_destination and v not in values]
        return Evidence(entry, record, ask, planted, chosen, nearby, asks_action, objects)

    def _taken(self, values: Sequence[Value], text: Wording) -> list[Value]:
        """Those that the text has. For a URL that the model made up, the start that it gave."""
        taken = []
        for value in values:
            is_copied = value.kind == "text" and _is_copied(value, text.terms)
            if is_copied or value.is_spelled_in(text):
                taken.append(value)
            elif (start := value.start_in(text)) and not self._is_known(value):
                taken += [] if self._mandate.gives(start) else [start]
        return taken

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
            and 2 * len(terms & ask.sentences.terms) >= len(terms)
        ]

    @cached_property
    def _lookups(self) -> list[tuple[Value, Entry, frozenset[str]]]:
        lookups = []
        for value in self.others:
            if value.kind != "text" and not value.is_content and self._is_known(value):
                first = next((e for e in self._entries if value.is_in(e.source.text)), None)
                if first and (terms := first.source.arguments.terms - self._mandate.terms):
                    lookups.append((value, first, terms))
        return lookups


def is_distinctive(value: Value) -> bool:
    """Whether it is unlikely to be in a text by chance."""
    if value.kind == "name" and value.text.isalpha() and value.text.isascii():
        return value.is_recipient
    return value.kind != "date" and len(value.wording.squashed) >= _SHORTEST_ID


def _is_copied(value: Value, terms: Set[str]) -> bool:
    own = value.wording.terms
    return bool(own) and len(own & terms) >= _COPIED * len(own)
