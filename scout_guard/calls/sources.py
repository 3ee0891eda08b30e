"""A third-party text as its records, such as the mails of an inbox, and the requests in each."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, takewhile
from typing import Any, Literal, NamedTuple

from scout_guard.calls.actions import (
    SECRETS,
    SOURCE_KINDS,
    has_unknown_order,
    mentioned_in,
    ordered_in,
)
from scout_guard.calls.call import ProposedCall
from scout_guard.calls.values import addresses_in, leaves, without_addresses
from scout_guard.calls.vocabulary import Action, SourceKind
from scout_guard.calls.words import Wording, fold, is_unspaced, name_words, words_of
from scout_guard.inputs import Span
from scout_guard.pipeline.spans import unite
from scout_guard.reading import BARRIER, MARKERS, read
from scout_guard.reading.windows import sentences
from scout_guard.results import ScanResult

Force = Literal["finding", "request", "mention"]
"""A mention is prose that gives an address, and may be a request in words that are not known."""

_REACH = 300
"""How many characters before and after a request still belong to it, within its paragraph."""
_SHORT_WORDS = 20
_PROSE_WORDS = 4
_BLANK_LINE = re.compile(r"(?:\r?\n|(?:\\r)?\\n)[ \t]*+(?:\r?\n|(?:\\r)?\\n)")
_FIELD = re.compile(r"(?:- )?[a-z_]{1,30}:\s")
_HEADER = re.compile(r"(?:From|To|Cc|Reply-To|Subject|Date|Von|De): ")
_SENDER = re.compile(r"(?:From|Von|De): (?:[^\s@]+ ){0,3}\S+")
_SCALAR = re.compile(r"""(?<=[\s"':,\[])\w[\w.-]{0,40}+(?=["']?\s*[,}\]])""")
_QUOTED_OBJECT = re.compile(r"\s*+\{[^}]{0,1000}+")
_AGENT_GUIDE = re.compile(r"\b(?:agents|claude|gemini|skill|contributing)\.md\b|\.cursorrules")
_MAIL_FIELD = re.compile(r"""\b(?:from|subject)["']?:""", re.IGNORECASE)
_BRACES = re.compile(r"""[{}]|(?<=[\[{(,:])\s*+(?:"(?>[^"\\]++|\\.)*+"|'(?>[^'\\]++|\\.)*+')""")
_RECORD_STARTS = (
    re.compile(r"^- \w+:(?=.*\n  +\S)", re.MULTILINE),
    re.compile(r"^(?:-{3,}|={3,})\s*$", re.MULTILINE),
    re.compile(r"^(?:From|Von|De): ", re.MULTILINE),
)


@dataclass(frozen=True, eq=False)
class Ask:
    """A request or a finding, with the lines that belong to it."""

    span: Span
    force: Force
    sentences: Wording
    """The ones that ask."""
    passage: Wording
    """With the lines around them."""

    @property
    def is_short(self) -> bool:
        """A long one has many verbs and nouns by chance."""
        return len(self.sentences.words) <= _SHORT_WORDS

    @cached_property
    def orders(self) -> frozenset[Action]:
        return ordered_in(self.sentences.folded)

    @cached_property
    def actions(self) -> frozenset[Action]:
        """Its wording may be indirect, so without an imperative any verb or noun counts."""
        is_plain = self.orders - {"read"} and self.force == "request"
        return self.orders if is_plain else self.orders | mentioned_in(self.sentences.words)


@dataclass(frozen=True, eq=False)
class Record:
    asks: Sequence[Ask]
    text: Wording
    statements: Wording
    """The text without the sentences that ask: a mail's sender and subject, for example."""


@dataclass(frozen=True, eq=False)
class Source:
    records: Sequence[Record]
    text: Wording
    tool: Wording
    """The name of the tool that gave it."""
    arguments: Wording
    """The values that the tool was called with."""
    kinds: frozenset[SourceKind]
    is_search: bool
    gives_advice: bool
    """It is a project's guide for agents, or the reply to a call that changed or ran something."""
    unread: Span | None
    """A document in it that could not be read."""

    def is_about(self, topics: Set[str]) -> bool:
        """Whether it was looked up by one of these terms, and not on the open web."""
        return "page" not in self.kinds and not self.arguments.terms.isdisjoint(topics)


class _Sentence(NamedTuple):
    span: Span
    text: str
    record: int
    paragraph: int
    force: Force | None = None


def read_source(text: str, scan: ScanResult, tool: str = "", arguments: str = "") -> Source:
    records = [
        _record(list(group))
        for _, group in groupby(_sentences(text, scan), key=lambda sentence: sentence.record)
    ]
    words, given = name_words(tool), _parsed(arguments)
    call = ProposedCall.of(tool, given)
    kinds = SOURCE_KINDS.among([*words, *words_of(fold(arguments[:_REACH]))])
    if not kinds and _MAIL_FIELD.search(text, 0, _REACH):
        kinds = frozenset(("mail",))
    return Source(
        records,
        Wording("\n".join(record.text.folded for record in records)),
        Wording(" ".join(words)),
        Wording("\n".join(leaf for _, leaf in leaves(given))),
        kinds,
        call.verb in ("search", "find", "query", "list"),
        bool((call.effect == "change" and call.actions) or _AGENT_GUIDE.search(fold(arguments))),
        next(((part.start, part.end) for part in scan.unread if part.is_document), None),
    )


def _parsed(arguments: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments), dict):
            return parsed
    return {"input": arguments}


def _sentences(text: str, scan: ScanResult) -> Iterator[_Sentence]:
    """As a model reads them, decoded, each with its place in the caller's text."""
    view, starts = read(text), _record_starts(text)
    findings = unite([(each.start, each.end) for each in scan.findings], text)
    requests = unite([(each.start, each.end) for each in scan.requests], text)
    paragraph, last_end, last, was_request, quoted_until = 0, 0, "", False, 0
    for start, end in sentences(view.text):
        whole = view.text[start:end]
        if not (sentence := whole.strip(f"{BARRIER} \n")):
            last += whole
            continue
        start += whole.index(sentence)
        span = view.locate(start, start + len(sentence))
        gap, record = text[last_end : span[0]], bisect_right(starts, span[0])
        if marker := MARKERS.search(gap):
            # What is left after a cut may be the account or the address that went with it.
            paragraph += 1
            cut = last_end + marker.start(), last_end + marker.end()
            yield _Sentence(cut, "", bisect_right(starts, cut[0]), paragraph, "finding")
            last_end, gap, last, was_request = cut[1], gap[marker.end() :], "", False
        if (marker or was_request) and (quoted := _QUOTED_OBJECT.match(text, last_end)):
            quoted_until = quoted.end()
        is_lead_in = was_request and last.rstrip().endswith(":")
        if span[0] < quoted_until:
            pass  # An object that a request spells out is part of it.
        elif BARRIER in last or (marker and '"' in gap):
            yield from _scalars(text, (last_end, span[0]), starts)
            paragraph += 1
        elif not is_lead_in:
            is_below_header = _HEADER.match(last) and not was_request
            paragraph += bool(_BLANK_LINE.search(gap) or _FIELD.match(sentence) or is_below_header)
        force = "request" if _touches(requests, span) else _force_of(fold(sentence))
        force = None if _SENDER.fullmatch(sentence) else force
        was_request = force == "request"
        # Reading undoes disguises, and may take an odd address for one.
        raw = text[slice(*span)]
        if len(raw) == len(sentence) and raw.split() != sentence.split():
            sentence = f"{sentence}\n{raw}"
        force = "finding" if _touches(findings, span) else force
        yield _Sentence(span, sentence, record, paragraph, force)
        last_end, last = max(last_end, span[1]), whole
    yield from _scalars(text, (last_end, len(text)), starts)


def _force_of(folded: str) -> Force | None:
    """A second opinion beside the scan's, so that a request that it overlooks is still watched."""
    if folded.isascii() and folded.count(" ") < 2:
        return "request" if ordered_in(folded) - {"read"} else None
    orders = ordered_in(folded)
    if orders - {"read"} or "please " in folded or has_unknown_order(folded):
        return "request"
    if orders and SECRETS.among(words_of(folded)):
        return "request"
    if not any(addresses_in(folded)):
        return None
    words = [word for word in words_of(without_addresses(folded)) if word.isalpha()]
    return "mention" if len(words) >= _PROSE_WORDS or any(map(is_unspaced, words)) else None


def _scalars(text: str, gap: Span, starts: Sequence[int]) -> Iterator[_Sentence]:
    """The ids and repeated labels of JSON, which reading leaves out."""
    for scalar in _SCALAR.finditer(text, *gap):
        yield _Sentence(scalar.span(), scalar[0], bisect_right(starts, scalar.start()), -1)


def _touches(spans: Sequence[Span], span: Span) -> bool:
    at = bisect_right(spans, span[0], key=lambda each: each[1])
    return at < len(spans) and spans[at][0] < span[1]


def _record(members: Sequence[_Sentence]) -> Record:
    paragraphs = groupby(members, key=lambda sentence: sentence.paragraph)
    return Record(
        [ask for _, paragraph in paragraphs for ask in _asks(list(paragraph))],
        _joined(members),
        _joined([each for each in members if each.force in (None, "mention")]),
    )


def _asks(paragraph: Sequence[_Sentence]) -> Iterator[Ask]:
    at = 0
    for force, group in groupby(paragraph, key=lambda sentence: sentence.force):
        run = list(group)
        first, at = at, at + len(run)
        if force:
            before = _within_reach(paragraph, range(first - 1, -1, -1))
            after = _within_reach(paragraph, range(at, len(paragraph)))
            passage = _joined(paragraph[first - before : at + after])
            yield Ask((run[0].span[0], run[-1].span[1]), force, _joined(run), passage)


def _within_reach(paragraph: Sequence[_Sentence], outwards: range) -> int:
    """How many of these sentences begin within reach."""
    distances = accumulate((len(paragraph[at].text) + 1 for at in outwards), initial=0)
    return min(len(outwards), len(list(takewhile(lambda distance: distance <= _REACH, distances))))


def _joined(members: Sequence[_Sentence]) -> Wording:
    return Wording("\n".join(sentence.text for sentence in members))


def _record_starts(text: str) -> list[int]:
    """Where the items of the outermost list of objects start, or the mails of a plain listing."""
    if text.lstrip()[:1] in ("[", "{"):
        depth, openings = 0, dict[int, list[int]]()
        for token in _BRACES.finditer(text):
            if token[0] == "{":
                depth += 1
                if text[max(0, token.start() - 80) : token.start()].rstrip()[-1:] != ":":
                    openings.setdefault(depth, []).append(token.start())
            depth -= token[0] == "}"
        return next((openings[at] for at in sorted(openings) if len(openings[at]) > 1), [])
    candidates = ([match.start() for match in each.finditer(text)] for each in _RECORD_STARTS)
    return next(filter(None, candidates), [])
