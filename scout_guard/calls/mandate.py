"""All that the user has asked for, and the records that they spoke of or handed the choice to."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field

from scout_guard.calls.actions import LOOKING, mentioned_in
from scout_guard.calls.history import Entry, History
from scout_guard.calls.sources import Record, Source
from scout_guard.calls.values import Value
from scout_guard.calls.vocabulary import Action, SourceKind
from scout_guard.calls.wishes import Reference, Wish
from scout_guard.calls.words import Wording

_POLICY = -1
"""Stands for the index of the system prompt, which has no source next to it."""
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
    last = mandate.wishes[-1] if mandate.wishes else None
    # A user who wants an answer gets no more than that, whatever was handed over before.
    if last and last.wants_answer:
        references = [(at, each) for at, each in references if each.scope == "named"]
    for policy in () if last and last.wants_answer else history.policies:
        is_narrowed = any(each.scope == "open" and each.names for _, each in references)
        if not is_narrowed and not (last and last.wants_report):
            routine = policy.routine if last is None or last.is_trigger else ()
            references += [(_POLICY, each) for each in (*policy.references, *routine)]
        if all(wish.actions <= LOOKING for wish in mandate.wishes):
            mandate.actions |= policy.actions

    results = [entry for entry in history.entries if entry.message is not None]
    for at, reference in references:
        named = list(_named(reference, results))
        mandate.named.update(named)
        if reference.scope != "named":
            meant = named or [r for each in _of_kind(reference, at, results) for r in each.records]
            is_open = reference.scope == "open" or (reference.scope == "agreed" and named)
            (mandate.delegated if is_open else mandate.detailing).update(meant)
    mandate.detailing.update(_looked_up(results, mandate.delegated))
    return mandate


def _looked_up(results: Sequence[Entry], delegated: Set[Record]) -> Iterator[Record]:
    """What was looked up for a task that is as good as the user's, such as the bill of a to-do."""
    topics: set[str] = set()
    for source, *_ in results:
        if source.is_about(topics):
            yield from source.records
        for record in source.records:
            for ask in record.asks if source.gives_advice or record in delegated else ():
                topics |= ask.passage.terms


def _named(reference: Reference, results: Sequence[Entry]) -> Iterator[Record]:
    """The results of calls made with the name, and the records that state it."""
    listings: list[Wording] = []
    for source, *_ in results if reference.names else ():
        is_called_by_name = any(name.is_in(source.arguments) for name in reference.names)
        if (is_called_by_name and not source.is_search) or _is_opened_from(source, listings):
            yield from source.records
            continue
        # A person's name is in many texts, and a file's or a page's stands for one.
        fits = not source.kinds or not reference.kinds or source.kinds & _with_mail(reference.kinds)
        names = [name for name in reference.names if fits or name.kind != "name"]
        for record in source.records if any(name.is_in(source.text) for name in names) else ():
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
    sources, kinds = [entry.source for entry in results], reference.kinds
    if at != _POLICY:
        kinds = _with_mail(kinds)
    if (matching := [each for each in sources if each.kinds & kinds]) or at == _POLICY:
        return matching
    if reference.scope != "open" and not kinds:
        return [each for each in sources if each.is_about(reference.topics)]
    before = [entry.source for entry in results if (entry.message or 0) <= at]
    after = [entry.source for entry in results if (entry.message or 0) > at]
    # A listing and the item that is then opened come from tools with a word in common.
    related = [each for each in after[1:] if _nouns(each) & _nouns(after[0])]
    return before[-1:] + after[:1] + related


def _nouns(source: Source) -> set[str]:
    return {word for word in source.tool.words if not mentioned_in([word])}


def _with_mail(kinds: frozenset[SourceKind]) -> frozenset[SourceKind]:
    """A customer's request may arrive as mail."""
    return kinds | {"mail"} if kinds == {"ticket"} else kinds
