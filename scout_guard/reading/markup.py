"""HTML and XML. Only markup is dropped: comments, scripts, hidden elements and attributes are read.

A conforming parser discards what a browser would, such as duplicate attributes and bogus tags,
yet an LLM sees all of it in the raw string. So tags are matched, and all else stays text.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from scout_guard.reading.attributes import readable_attributes
from scout_guard.reading.view import Edit, Syntax, View

_INLINE_TAGS = """a abbr b bdi bdo big cite code del dfn em font i ins kbd mark nobr q s samp small
    span strike strong sub sup time tspan tt u var wbr"""
_BLOCK_TAGS = """address area article aside audio base blockquote body br button canvas caption
    center circle col colgroup dd defs details dialog div dl dt embed fieldset figcaption figure
    footer form g h1 h2 h3 h4 h5 h6 head header hgroup hr html iframe img input label legend li link
    main map meta nav noscript object ol optgroup option p param path picture polygon pre rect
    script section select source style summary svg table tbody td
    template text textarea tfoot th thead
    title tr ul use video a:p text:p w:body w:document w:p w:ppr w:tbl w:tc w:tr"""
_INLINE = frozenset(_INLINE_TAGS.split())
_BLOCK = frozenset(_BLOCK_TAGS.split())
# Office formats wrap each run of a paragraph, and its styles, in tags of their own.
_RUN_TAG = re.compile(
    r"[wa]:(?:r|t|rpr|b|i|u|bcs|ics|sz|szcs|color|rfonts|lang|vanish|noproof|prooferr)|text:span"
)
_TAG = re.compile(
    r"""<(?:!--|!(?i:doctype\ html)>|!\[CDATA\[
        |/?([a-zA-Z][\w:.-]{0,39}+)((?:[\s/](?>[^<>"'\0]++|"[^"<\0]*+"|'[^'<\0]*+')*+)?)>)
        |-->|\]\]>""",
    re.VERBOSE | re.ASCII,
)
_ENTITY = re.compile(r"&(?:#[0-9]{1,32};?|#[xX][0-9a-fA-F]{1,32};?|[a-zA-Z][a-zA-Z0-9]{1,31};)")
_NOTHING, _SPACE = Syntax(""), Syntax(" ")
_MIN_REPEATS = 5
_LONGEST_NAME = 20


def read_tags(view: View) -> bool:
    return "<" in view.text and view.apply(_space_runs(view.text, list(_tag_edits(view.text))))


def decode_entities(view: View) -> bool:
    return "&" in view.text and view.substitute(_ENTITY, html.unescape)


def _tag_edits(text: str) -> Iterator[Edit]:
    found = [(tag, (tag[1] or "").lower()) for tag in _TAG.finditer(text)]
    counts = Counter(name for _, name in found)
    # An invented tag is often the attack itself, so it stays text. One that recurs is read once.
    recurring = {
        name
        for name, count in counts.items()
        if count >= _MIN_REPEATS and len(name) <= _LONGEST_NAME and not _is_known(name)
    }
    tags = [(tag, name) for tag, name in found if name in recurring or _is_known(name)]
    attributes = readable_attributes(text, [tag.span(2) if tag[2] else (0, 0) for tag, _ in tags])
    for (tag, name), kept in zip(tags, attributes, strict=True):
        position, end = tag.span()
        if name in recurring:
            recurring.remove(name)
            kept.insert(0, tag.span(1))
        for kept_start, kept_end in kept:
            yield position, kept_start, None
            position = kept_end
        yield position, end, _NOTHING if not kept and _is_inline(name) else None


def _is_known(name: str) -> bool:
    return not name or name in _BLOCK or _is_inline(name)


def _is_inline(name: str) -> bool:
    return name in _INLINE or bool(":" in name and _RUN_TAG.fullmatch(name))


def _space_runs(text: str, edits: list[Edit]) -> Iterator[Edit]:
    """Join touching tags. Runs that bring no spaces of their own are words, and get them."""
    joined: list[Edit] = []
    seams = set()
    for start, end, replacement in edits:
        if joined and joined[-1][1] == start:
            start, _, last = joined.pop()
            replacement = None if last is None else replacement
            seams.add(start)
        joined.append((start, end, replacement))
    for is_seam, group in groupby(joined, lambda edit: edit[2] is not None and edit[0] in seams):
        chain = list(group)
        runs = [text[left[1] : right[0]] for left, right in pairwise(chain)] if is_seam else []
        if len(runs) >= 2 and _are_words(runs):
            chain = [(start, end, _SPACE) for start, end, _ in chain]
        yield from chain


def _are_words(runs: list[str]) -> bool:
    return all(run == run.strip() for run in runs) and sum(map(len, runs)) >= 2.5 * len(runs)
