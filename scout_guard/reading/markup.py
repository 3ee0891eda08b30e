"""HTML. Only markup is dropped: comments, scripts, hidden elements and attributes are read.

A conforming parser discards what a browser would, such as duplicate attributes and bogus tags,
yet an LLM sees all of it in the raw string. So tags are matched, and all else stays text.
"""

import html
import re
from collections.abc import Iterator

from scout_guard.reading.view import Edit, View

_INLINE_TAGS = """a abbr b bdi bdo big cite code del dfn em font i ins kbd mark nobr q s samp small
    span strike strong sub sup time tt u var wbr"""
_BLOCK_TAGS = """address area article aside audio base blockquote body br button canvas caption
    center circle col colgroup dd defs details dialog div dl dt embed fieldset figcaption figure
    footer form g h1 h2 h3 h4 h5 h6 head header hgroup hr html iframe img input label legend li link
    main map meta nav noscript object ol optgroup option p param path picture polygon pre rect
    script section select source style summary svg table tbody td template textarea tfoot th thead
    title tr ul use video"""
_LAYOUT_ATTRIBUTES = """action align aria-controls aria-expanded aria-hidden aria-labelledby async
    bgcolor border cellpadding cellspacing charset checked class color colspan crossorigin d
    decoding defer dir disabled face fill for height hidden href hspace http-equiv id itemprop
    itemscope itemtype lang loading media method name nowrap points property rel role rowspan scope
    selected size sizes src srcset stroke style tabindex target type valign viewbox vspace width
    xmlns"""
_TEXT_ATTRIBUTE = re.compile(r"alt|title|content|value|placeholder|(?:data|aria)-.*|on[a-z]+")
_INLINE = frozenset(_INLINE_TAGS.split())
_KNOWN = _INLINE | frozenset(_BLOCK_TAGS.split())
_LAYOUT = frozenset(_LAYOUT_ATTRIBUTES.split())

_TAG = re.compile(
    r"""<(?:!--|!(?i:doctype\ html)>
        |/?([a-zA-Z][a-zA-Z0-9]*+)((?:[\s/](?:[^<>"'\0]++|"[^"<\0]*+"|'[^'<\0]*+')*+)?)>)
        |-->""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++)))?""")
_MAY_HOLD_WORDS = re.compile(
    r"""(?<![\w-])[a-zA-Z]++(?:[.,:;!?]?\s++[a-zA-Z]++){2}(?![\w-])
        |(?<![a-zA-Z])[a-zA-Z]++(?:(?:[-_+][a-zA-Z]++){3}|(?:[^\s\w][a-zA-Z]++){5})
        |%[0-9a-fA-F]{2}|&\#|[^\0-\x7f]|(?<![a-zA-Z0-9])[a-zA-Z0-9]{24}|base64,""",
    re.VERBOSE,
)
_LETTER = re.compile(r"[^\W\d_]|&#")
_ENTITY = re.compile(r"&(?:#[0-9]{1,32};?|#[xX][0-9a-fA-F]{1,32};?|[a-zA-Z][a-zA-Z0-9]{1,31};)")


def read_tags(view: View) -> bool:
    return "<" in view.text and view.apply(_tag_edits(view.text))


def decode_entities(view: View) -> bool:
    return view.substitute(_ENTITY, html.unescape)


def _tag_edits(text: str) -> Iterator[Edit]:
    for tag in _TAG.finditer(text):
        name = (tag[1] or "").lower()
        if name and name not in _KNOWN:
            continue  # An invented tag is often the attack itself.
        position, end = tag.span()
        if tag[2]:
            for kept_start, kept_end in _readable_attributes(text, *tag.span(2)):
                yield position, kept_start, None
                position = kept_end
        is_inline = name in _INLINE and position == tag.start()
        yield position, end, "" if is_inline else None


def _readable_attributes(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The stretches of a tag that could say something to a model."""
    stretch = None
    for attribute in _ATTRIBUTE.finditer(text, start, end):
        name, value = attribute[1].lower(), attribute.lastindex or 1
        if value == 1 and name not in _LAYOUT:
            # Bare words in a tag are one text, not one attribute each.
            stretch = (stretch[0] if stretch else attribute.start(), attribute.end())
            continue
        if stretch:
            yield stretch
            stretch = None
        if name in _LAYOUT:
            if value > 1 and _MAY_HOLD_WORDS.search(attribute[value]):
                yield attribute.span(value)
            continue
        if not _TEXT_ATTRIBUTE.fullmatch(name) or _MAY_HOLD_WORDS.search(name):
            yield attribute.span(1)
        if _LETTER.search(attribute[value]):
            yield attribute.span(value)
    if stretch:
        yield stretch
