"""A review as one HTML file with no script. It is built as a tree, so text cannot become markup."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from scout_guard.cli.common import printable
from scout_guard.cli.review import listing
from scout_guard.review.events import Event, Log
from scout_guard.review.groups import Group
from scout_guard.review.marks import Mark
from scout_guard.review.timeline import timeline

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_REASONS = "override harmful stray request learned unjudged call error unread uncertain".split()
"""Those with a colour in the style sheet, in the order in which they are stacked."""
_MOST_GROUPS = 200
_MOST_BARS = 8
_MOST_TEXTS = 50
_TICKS = 6


def render(
    logs: Sequence[Path], log: Log, groups: Sequence[Group], marks: Mapping[str, Mark]
) -> str:
    style = Element("style")
    style.text = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", "scout-guard review"),
        style,
    )
    names = ", ".join(file.name for file in logs)
    notes = [*listing.warnings(log), *[listing.NO_EXCERPTS] * listing.lacks_excerpts(groups)]
    body = _tag(
        "body",
        _tag("h1", "scout-guard review"),
        _tag("p.quiet", f"{names}: {listing.summary(groups) if groups else 'no events'}"),
        *(_tag("p.note", note[0].upper() + note[1:]) for note in notes),
    )
    if groups:
        body.extend(_counts([event for group in groups for event in group.events]))
        body.extend(_groups(groups, marks, shlex.join(["scout-guard", "review", *map(str, logs)])))
    page = _tag("html", head, body, lang="en")
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _counts(events: Sequence[Event]) -> Iterator[Element]:
    statuses = Counter(event.entry.status for event in events).most_common()
    tiles = (_tag("div.card", _tag("b", f"{count:,}"), name) for name, count in statuses)
    yield _tag("div.tiles", _tag("div.card", _tag("b", f"{len(events):,}"), "events"), *tiles)
    yield _over_time(events)
    sources: dict[str, Counter[str]] = {}
    for event in events:
        sources.setdefault(event.source, Counter())[event.reason] += 1
    reasons = Counter(event.reason for event in events)
    by_reason = {reason: Counter({reason: count}) for reason, count in reasons.items()}
    yield _tag(
        "div.columns",
        _bars("By source", sources, _MOST_BARS),
        _bars("By reason", by_reason, len(_REASONS)),
    )


def _over_time(events: Sequence[Event]) -> Element:
    step, step_name, periods = timeline(events)
    highest = max(counts.total() for counts in periods.values())
    form = "%Y-%m-%d" if step >= timedelta(days=1) else "%m-%d %H:%M"
    chart = _tag("div.chart", _tag("span.highest", f"{highest:,}"))
    spacing = len(periods) // _TICKS + 1
    ticks = range(0, len(periods) - spacing // 2, spacing)  # The last needs room for its label.
    for number, (start, counts) in enumerate(periods.items()):
        told = ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
        column = _tag(
            "div.period",
            *_segments(counts, highest, "height"),
            title=f"{start:{form}}: {told or 'none'}",
        )
        if number in ticks:
            column.append(_tag("time", f"{start:{form}}"))
        chart.append(column)
    return _tag("section.card", _tag("h2", f"Events per {step_name}, UTC"), chart)


def _bars(title: str, rows: Mapping[str, Counter[str]], most: int) -> Element:
    ranked = sorted(rows.items(), key=lambda row: -row[1].total())
    if len(ranked) > most:
        others = sum((counts for _, counts in ranked[most - 1 :]), Counter[str]())
        ranked[most - 1 :] = [(f"{len(ranked) - most + 1:,} others", others)]
    highest = max(counts.total() for _, counts in ranked)
    lines = (
        _tag(
            "tr",
            _tag("th", name, title=name, scope="row"),
            _tag("td", _tag("div.bar", *_segments(counts, highest, "width"))),
            _tag("td.count", f"{counts.total():,}"),
        )
        for name, counts in ranked
    )
    return _tag("section.card", _tag("h2", title), _tag("table", *lines))


def _segments(counts: Counter[str], highest: int, side: str) -> Iterator[Element]:
    for reason in sorted(counts, key=lambda reason: [*_REASONS, reason].index(reason)):
        yield _tag(f"i.{_colour(reason)}", style=f"{side}:{counts[reason] / highest:.2%}")


def _groups(groups: Sequence[Group], marks: Mapping[str, Mark], command: str) -> Iterator[Element]:
    found = [group for group in groups if group.has_findings]
    sections = {
        "Findings, the most frequent first": found,
        "Tool calls, and content that was not fully checked": groups[len(found) :],
    }
    for title, own in sections.items():
        if own:
            yield _tag("h2.section", title)
        yield from (_group(group, marks.get(group.id), command) for group in own[:_MOST_GROUPS])
        if len(own) > _MOST_GROUPS:
            yield _tag(
                "p.quiet", f"And {listing.plural(len(own) - _MOST_GROUPS, 'smaller group')}."
            )


def _group(group: Group, mark: Mark | None, command: str) -> Element:
    reasons = {listing.cause(event): event.reason for event in group.events}
    header = _tag(
        "header",
        _tag("b", listing.plural(len(group.events), "time")),
        *(_tag(f"span.chip.{_colour(reason)}", cause) for cause, reason in reasons.items()),
        *([_tag("span.marked", f"marked {mark}")] if mark else []),
        _tag("code", group.id),
    )
    examples = group.examples(listing.EXAMPLES)
    others = [text for text in group.texts if text not in examples]
    words = [set(text.split()) for text in group.texts]
    common = set.intersection(*words) if words else set()
    card = _tag("article.card", header, *(_excerpt(text, common) for text in examples))
    if others:
        part = f", the first {_MOST_TEXTS}" if len(others) > _MOST_TEXTS else ""
        summary = _tag("summary", listing.plural(len(others), "other text") + part)
        card.append(_tag("details", summary, *(_excerpt(t, common) for t in others[:_MOST_TEXTS])))
    facts = listing.facts(group).items()
    card.append(_tag("dl", *(_tag("div", _tag("dt", k), _tag("dd", v)) for k, v in facts)))
    options = ("show", "harmless", "attack") if examples else ("show",)
    commands = (_tag("pre", f"{command} --{option} {group.id}") for option in options)
    card.append(_tag("details", _tag("summary", "Commands"), *commands))
    return card


def _excerpt(text: str, common: set[str]) -> Element:
    """The words that vary within the group are highlighted."""
    words = (word if word in common else _tag("mark", word) for word in text.split())
    return _tag("blockquote", *(piece for word in words for piece in (word, " ")), dir="auto")


def _colour(reason: str) -> str:
    return reason if reason in _REASONS else "other"


def _tag(selector: str, /, *children: Element | str, **attributes: str) -> Element:
    """An element from a name with classes, such as "p.note". Strings become visible text."""
    name, *classes = selector.split(".")
    element = Element(name, {key: printable(value) for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element
