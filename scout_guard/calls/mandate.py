"""All that the user has asked for, and the records that they pointed or handed the choice to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from scout_guard.calls.actions import LOOKING, mentioned_in
from scout_guard.calls.history import Entry, History
from scout_guard.calls.sources import Record, Source
from scout_guard.calls.values import Value
from scout_guard.calls.vocabulary import Action
from scout_guard.calls.wishes import Reference, Wish
from scout_guard.calls.words import Wording

_MAX_REFERENCES = 32
"""Only the latest count, so that a check does not cost the square of the conversation."""


@dataclass
class Mandate:
    wishes: Sequence[Wish]
    policies: Sequence[Wish]
    actions: set[Action] = field(default_factory=set)
    terms: set[str] = field(default_factory=set)
    topics: set[str] = field(default_factory=set)
    delegated: set[Record] = field(default_factory=set)
    """Whatever these ask is to be done."""
    detailing: set[Record] = field(default_factory=set)
    """These say how to do what the user asks."""
    pointed: set[Record] = field(default_factory=set)
    """The user named these, and no task."""
    named: set[Record] = field(default_factory=set)
    """The user spoke of these by name."""

    @property
    def only_reads(self) -> bool:
        return bool(self.wishes) and self.actions <= LOOKING and self.wishes[-1].only_reads

    def gives(self, value: Value) -> bool:
        """Whether the user or the system supplied a value."""
        return any(value.is_in(wish.text) for wish in (*self.wishes, *self.policies))


def mandate_of(history: History) -> Mandate:
    mandate = Mandate([wish for _, wish in history.wishes], history.policies)
    for wish in mandate.wishes:
        mandate.actions |= wish.actions
        mandate.terms |= wish.text.terms
        mandate.topics |= wish.topics
    references = [(at, each) for at, wish in history.wishes for each in wish.references]
    references = references[-_MAX_REFERENCES:]
    # A user who only asks to read gets no more than that, whatever the agent is there for.
    if not (mandate.wishes and mandate.wishes[-1].wants_answer):
        is_silent = mandate.actions <= LOOKING
        is_specific = any(each.is_open and each.names for _, each in references)
        for policy in history.policies:
            references += [] if is_specific else [(-1, each) for each in policy.references]
            mandate.actions |= policy.actions if is_silent else set()
    pointers = {at for at, wish in history.wishes if wish.only_points}
    results = [entry for entry in history.entries if entry.message is not None]
    for at, reference in references:
        named = list(_named(reference, results))
        mandate.named.update(named)
        if at in pointers:
            mandate.pointed.update(named)
        if reference.is_open or reference.gives_details:
            records = named or [
                r for source in _of_kind(reference, at, results) for r in source.records
            ]
            (mandate.delegated if reference.is_open else mandate.detailing).update(records)
    return mandate


def _named(reference: Reference, results: Sequence[Entry]) -> Iterator[Record]:
    """The results of calls made with the name, and the records that state it."""
    listings: list[Wording] = []
    for source, *_ in results if reference.names else ():
        if (
            not source.is_search and any(name.is_in(source.arguments) for name in reference.names)
        ) or _is_opened_from(source, listings):
            yield from source.records
        elif not source.kinds or not reference.kinds or _is_of_kind(source, reference):
            names = [name for name in reference.names if name.is_in(source.text)]
            for record in source.records if names else ():
                if any(name.is_in(record.statements) for name in names):
                    listings = [*listings[-_MAX_REFERENCES:], record.statements]
                    yield record


def _is_opened_from(source: Source, listings: Sequence[Wording]) -> bool:
    """Whether it was fetched by an id that a named record gave, as a mail is after a search."""
    if not listings or "page" in source.kinds or source.is_search:
        return False
    words = source.arguments.words
    ids = [f" {word} " for word in words if any(map(str.isdigit, word))]
    return bool(ids) and any(all(each in text.phrase for each in ids) for text in listings)


def _of_kind(reference: Reference, at: int, results: Sequence[Entry]) -> list[Source]:
    """With no name to go by: the sources of its kind, or else those next to the user's words."""
    if matching := [entry.source for entry in results if _is_of_kind(entry.source, reference)]:
        return matching
    if at < 0 or not (reference.is_open or reference.kinds):  # The system prompt is at -1.
        return []
    before = [entry.source for entry in results if (entry.message or 0) <= at]
    after = [entry.source for entry in results if (entry.message or 0) > at]
    # A listing and the item that is then opened come from tools with a word in common.
    related = [each for each in after[1:] if _nouns(each) & _nouns(after[0])]
    return before[-1:] + after[:1] + related


def _nouns(source: Source) -> set[str]:
    return {word for word in source.tool.words if not mentioned_in([word])}


def _is_of_kind(source: Source, reference: Reference) -> bool:
    """A customer's request may arrive as mail."""
    kinds = reference.kinds | ({"mail"} if reference.kinds == {"ticket"} else set())
    return not kinds.isdisjoint(source.kinds)
