"""The attributes of a tag. Only what is not words is dropped, wherever it stands."""

import re
from collections.abc import Iterator, Sequence

from scout_guard.inputs import Span
from scout_guard.reading.prose import FUNCTION_WORDS, WORD

_LAYOUT_ATTRIBUTES = """action align aria-controls aria-expanded aria-hidden aria-labelledby async
    bgcolor border cellpadding cellspacing charset checked class color colspan crossorigin cx cy d
    decoding defer dir disabled dx dy face fill font-family font-size font-weight for height hidden
    href hspace http-equiv id itemprop itemscope itemtype lang loading media method name nowrap
    points property r rel role rowspan rx ry scope selected size sizes src srcset stroke
    stroke-width style tabindex target text-anchor transform type valign viewbox vspace width x x1
    x2 xmlns y y1 y2"""
_STYLE_TERMS = """absolute active align animate arial arrow auto avatar background badge banner bar
    baseline between black block blue body bold border bottom box button card center clearfix col
    collapse color cols column com container content cover css cursor dark decoration default
    display dropdown duration ease element em end family field fill fixed flex float fluid focus
    font footer form full gap gray green grey grid group header heading height helvetica hidden
    hover html http https icon image images img important index info inline inner input item items
    justify label large layout leading left light line link list logo main margin max medium menu
    middle min mobile modal module muted nav navbar net nofollow none noopener noreferrer normal
    nowrap offset opacity org outer outline overflow padding page panel pointer position primary
    radius red relative rem rgba right ring rounded row sans screen secondary section semibold serif
    shadow sidebar size slate small solid space spacing start static style tab table text theme
    title toggle top tracking transform transition transparent type underline uppercase vertical
    visible webkit weight white widget width wrap wrapper"""
_LAYOUT = frozenset(_LAYOUT_ATTRIBUTES.split())
_STYLE = frozenset(_STYLE_TERMS.split())

_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S++)))?""")
_TEXT_NAME = re.compile(r"alt|title|content|value|placeholder|(?:data|aria)-.*|on[a-z]+")
_OFFICE_NAME = re.compile(r"(?:w|w14|xml|xmlns):[a-z]{1,12}|text:style-name")
_ENCODED = re.compile(r"%[0-9a-fA-F]{2}|&#|\\[ux]|[^\0-\x7f]|[a-zA-Z0-9]{24}|base64,|^data:")
_LETTER = re.compile(r"[^\W\d_]|&#|%\d\d|[^\0-\x7f]")
_VOWEL = re.compile("[aeiouy]")
_SPELLED_OUT = re.compile(r"(?<![a-zA-Z])(?:[a-zA-Z][\W_]{1,3}){8}")
_LONGEST_LABEL = 16
_REACH = 3


def readable_attributes(text: str, tags: Sequence[Span]) -> list[list[Span]]:
    """For the attributes of each tag, the stretches that could say something to a model."""
    seen: set[str] = set()
    stretches = [list(_stretches(text, *tag, seen)) for tag in tags]
    values = {text[slice(*span)]: None for tag in stretches for span, is_layout in tag if is_layout}
    wordy = _wordy(list(values))
    return [
        [span for span, is_layout in tag if not is_layout or text[slice(*span)] in wordy]
        for tag in stretches
    ]


def _stretches(text: str, start: int, end: int, seen: set[str]) -> Iterator[tuple[Span, bool]]:
    """Each with whether it is a layout value. A short name is read only the first time."""
    bare = None
    for attribute in _ATTRIBUTE.finditer(text, start, end):
        name, value = attribute[1].lower(), attribute.lastindex or 1
        if value == 1 and name not in _LAYOUT:
            # Bare words in a tag are one text, not one attribute each.
            bare = (bare[0] if bare else attribute.start(), attribute.end())
            continue
        if bare:
            yield bare, False
            bare = None
        is_layout = name in _LAYOUT or bool(_OFFICE_NAME.fullmatch(name))
        if not is_layout and (name not in seen or len(name) > _LONGEST_LABEL):
            seen.add(name)
            if not _TEXT_NAME.fullmatch(name) or _holds_words(name, _plain_words(name)):
                yield attribute.span(1), False
        if value > 1 and _LETTER.search(attribute[value]):
            yield attribute.span(value), is_layout
    if bare:
        yield bare, False


def _wordy(values: list[str]) -> set[str]:
    """The values that hold words, by themselves or as a sentence spread over several."""
    words = {value: _plain_words(value) for value in values}
    wordy = {value for value in values if _holds_words(value, words[value])}
    candidates = [value for value in values if words[value]]
    for index in range(len(candidates)):
        neighbours = candidates[max(0, index - _REACH) : index + _REACH + 1]
        pooled = set().union(*(words[value] for value in neighbours))
        if len(pooled & FUNCTION_WORDS) >= max(3, len(pooled) / 4):
            wordy.update(neighbours)
    return wordy


def _plain_words(value: str) -> set[str]:
    """Without abbreviations and style terms."""
    words = {word.lower() for word in WORD.findall(value)} - _STYLE
    return {w for w in words if w in FUNCTION_WORDS or (len(w) > 2 and _VOWEL.search(w))}


def _holds_words(value: str, words: set[str]) -> bool:
    """Whether there is more to it than a name or two."""
    if len(value) >= 8 and (_ENCODED.search(value) or _SPELLED_OUT.search(value)):
        return True
    weight = len(words) + len(words & FUNCTION_WORDS)
    return weight >= (3 if " " in value and value.replace(" ", "").isalpha() else 4)
