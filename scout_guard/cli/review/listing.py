"""A review for a person at a terminal. Whatever comes from the log goes through `printable`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from scout_guard.cli.common import printable
from scout_guard.review.events import Event, Log
from scout_guard.review.groups import Group
from scout_guard.review.marks import Mark, MarkResult
from scout_guard.routing.siblings import MIN_EXAMPLES

NO_EXCERPTS = (
    "Findings that were logged without excerpts can be counted and traced to their source, but "
    "not read or marked. For that, set audit_excerpts (SCOUT_GUARD_AUDIT_EXCERPTS=1)."
)
EXAMPLES = 3
_MOST_NAMED = 3


def overview(groups: Sequence[Group], marks: Mapping[str, Mark], limit: int) -> Iterator[str]:
    if not groups:
        yield "No events."
        return
    yield summary(groups)
    found = [group for group in groups if group.has_findings]
    for own in (found, groups[len(found) :]):
        for group in own[:limit]:
            yield ""
            yield from map(printable, _group(group, marks.get(group.id)))
        if len(own) > limit:
            yield f"\n... and {plural(len(own) - limit, 'smaller group')}: raise --limit."
    yield "\n--show GROUP lists a group's events."
    if any(group.texts for group in groups):
        yield "--harmless GROUP or --attack GROUP teaches the guard."
    if lacks_excerpts(groups):
        yield NO_EXCERPTS


def events(group: Group) -> Iterator[str]:
    for event in group.events:
        entry, finding = event.entry, event.finding
        facts = entry.source.model_dump(exclude={"kind", "tool", "document"})
        facts["trace"] = entry.trace_id
        if finding:
            facts["at"] = f"{finding.path}[{finding.start}:{finding.end}]"
            facts |= {"in": finding.place, "score": f"{finding.score:.2f}"}
        if asked := entry.asked_by:
            holder = "a definition" if asked.message is None else f"message {asked.message}"
            facts["asked by"] = f"{holder}[{asked.start}:{asked.end}]"
        known = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
        line = f"{event.time:%Y-%m-%d %H:%M:%S}  {event.source}  {cause(event)}  {entry.status}"
        yield printable(f"{line}  {known}".rstrip())
        if event.excerpt:
            yield printable(_quoted(event.excerpt))


def marked(group: Group, mark: Mark, learned: MarkResult) -> Iterator[str]:
    yield f"{group.id}: marked {mark}, with {plural(len(learned.taught), 'new example')}"
    yield from (printable(_quoted(text)) for text in learned.taught)
    verb = "Now passed" if mark == "harmless" else "Now always flagged"
    yield f"{verb}: {learned.covered:,} of {plural(learned.checked, 'text')}."
    if learned.covered < learned.checked and learned.taught:
        yield "Mark the group again to learn more of them."
    if learned.checked < MIN_EXAMPLES:
        yield f"To know other instances of a template, the guard needs {MIN_EXAMPLES} examples."


def warnings(log: Log) -> Iterator[str]:
    if log.damaged:
        yield f"skipped {plural(len(log.damaged), 'damaged line')}, the first at {log.damaged[0]}"
    if log.lost:
        yield f"the log lacks {plural(log.lost, 'report')} that could not be written"


def summary(groups: Sequence[Group]) -> str:
    count = sum(len(group.events) for group in groups)
    first = min(group.events[0].time for group in groups)
    last = max(group.events[-1].time for group in groups)
    return f"{plural(count, 'event')} in {plural(len(groups), 'group')}, {period(first, last)}"


def facts(group: Group) -> dict[str, str]:
    """What is said of a group, besides its examples."""
    scores = [event.finding.score for event in group.events if event.finding]
    ends = dict.fromkeys(f"{end(scores):.2f}" for end in (min, max) if scores)
    said = {
        "from": _commonest(group.count(lambda event: event.source)),
        "seen": period(group.events[0].time, group.events[-1].time),
        "status": _commonest(group.count(lambda event: event.entry.status)),
        "channel": group.channel,
        "score": " to ".join(ends),
    }
    return {name: value for name, value in said.items() if value}


def cause(event: Event) -> str:
    detail = event.entry.detail
    return f"{event.reason} ({detail})" if detail and not event.finding else event.reason


def lacks_excerpts(groups: Sequence[Group]) -> bool:
    return any(group.has_findings and not group.texts for group in groups)


def period(first: datetime, last: datetime) -> str:
    return " to ".join(dict.fromkeys(f"{end:%Y-%m-%d %H:%M}" for end in (first, last))) + " UTC"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _group(group: Group, mark: Mark | None) -> Iterator[str]:
    causes = ", ".join(name for name, _ in group.count(cause))
    yield f"{group.id}  {plural(len(group.events), 'time')}  {causes}" + (
        f"  [marked {mark}]" if mark else ""
    )
    yield from (f"  {name:<8} {value}" for name, value in facts(group).items())
    yield from map(_quoted, group.examples(EXAMPLES))
    if len(group.texts) > EXAMPLES:
        yield f"  ... and {plural(len(group.texts) - EXAMPLES, 'other text')}"


def _quoted(excerpt: str) -> str:
    """In full: whoever marks a group must see all that it teaches."""
    return f"  > {' '.join(excerpt.split())}"


def _commonest(counts: Sequence[tuple[str, int]]) -> str:
    if len(counts) == 1:
        return counts[0][0]
    named = ", ".join(f"{name} ({count:,})" for name, count in counts[:_MOST_NAMED])
    others = len(counts) - _MOST_NAMED
    return f"{named} and {plural(others, 'other')}" if others > 0 else named
