"""Puts alike events together."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise

from scout_guard.enforcement.audit.excerpts import template
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import Channel
from scout_guard.review.events import Event

_MIN_SHARED = 0.8
"""Of the words of two templates."""
_LONGEST_SLOT = 3
_MAX_COMPARED = 3
_MAX_HOLDERS = 20


@dataclass(frozen=True)
class Group:
    ids: Sequence[str]
    """The patterns of its findings, the oldest first, so that its name lasts as the log grows."""
    events: Sequence[Event] = field(repr=False)

    @property
    def id(self) -> str:
        return self.ids[0]

    @property
    def channel(self) -> Channel:
        return self.events[0].entry.channel

    @property
    def has_findings(self) -> bool:
        return self.events[0].finding is not None

    @cached_property
    def texts(self) -> list[str]:
        """The distinct excerpts, the most frequent first."""
        return [text for text, _ in self.count(lambda event: event.excerpt)]

    def count(self, by: Callable[[Event], str | None]) -> list[tuple[str, int]]:
        return Counter(filter(None, map(by, self.events))).most_common()

    def examples(self, most: int) -> list[str]:
        """The commonest text, and then the least like it, so that an odd one out gets seen."""
        chosen, others = self.texts[:1], self.texts[1:]
        while others and len(chosen) < most:
            chosen.append(_most_novel(others, chosen))
            others.remove(chosen[-1])
        return chosen


def group_events(events: Iterable[Event], since: datetime | None = None) -> list[Group]:
    """Groups of findings and then the rest, each the most frequent first.

    Events before `since` still take part, so that it does not change a group's id.
    """
    by_key: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        by_key[_key(event)].append(event)
    indexes: dict[Channel, _TemplateIndex] = defaultdict(_TemplateIndex)
    families: dict[str, list[str]] = defaultdict(list)
    for key, own in by_key.items():
        excerpt = next(filter(None, (event.excerpt for event in own)), None)
        first = indexes[own[0].entry.channel].first_alike(key, excerpt) if excerpt else key
        families[first].append(key)
    groups = []
    for keys in families.values():
        kept = [each for key in keys for each in by_key[key] if not since or each.time >= since]
        if kept:
            groups.append(Group(keys, sorted(kept, key=lambda event: event.time)))
    return sorted(groups, key=lambda group: (not group.has_findings, -len(group.events)))


def find_group(groups: Iterable[Group], name: str) -> Group:
    """By an id, or as much of its start as tells it from the others."""
    start = name.strip().lower()
    found = [group for group in groups if start and any(id_.startswith(start) for id_ in group.ids)]
    if len(found) != 1:
        raise ConfigurationError(f"{len(found) or 'no'} groups have an id that starts {name!r}")
    return found[0]


class _TemplateIndex:
    """Joins templates that differ in a few plain words, which their patterns cannot show."""

    def __init__(self) -> None:
        self._templates: dict[str, tuple[str, ...]] = {}
        self._holders: dict[tuple[str, str], deque[str]] = defaultdict(
            lambda: deque(maxlen=_MAX_HOLDERS)
        )

    def first_alike(self, key: str, excerpt: str) -> str:
        """The key of an earlier template that this one is like, or else its own."""
        words = template(excerpt)
        pairs = dict.fromkeys(pairwise(words))
        shared = Counter(holder for pair in pairs for holder in self._holders.get(pair, ()))
        for holder, _ in shared.most_common(_MAX_COMPARED):
            if _is_alike(words, self._templates[holder]):
                return holder
        self._templates[key] = words
        for pair in pairs:
            self._holders[pair].append(key)
        return key


def _is_alike(one: Sequence[str], other: Sequence[str]) -> bool:
    """Words may be swapped but not added: what is added could be a "not", or an attack."""
    matcher = SequenceMatcher(None, one, other, autojunk=False)
    return (
        matcher.quick_ratio() >= _MIN_SHARED
        and matcher.ratio() >= _MIN_SHARED
        and all(
            edit == "equal" or (edit == "replace" and max(b - a, d - c) <= _LONGEST_SLOT)
            for edit, a, b, c, d in matcher.get_opcodes()
        )
    )


def _key(event: Event) -> str:
    if event.finding:
        return event.finding.pattern
    entry = event.entry
    traits = entry.channel, entry.reason, entry.detail, entry.source.kind, entry.source.tool
    return hashlib.sha256(ascii(traits).encode()).hexdigest()[:12]


def _most_novel(texts: Sequence[str], known: Sequence[str]) -> str:
    """A new plain word counts for more than any number of new names and numbers."""
    seen = {word for text in known for word in text.split()}

    def novelty(text: str) -> tuple[int, int]:
        new = set(text.split()) - seen
        return sum(word.islower() for word in new), len(new)

    return max(texts, key=novelty)
