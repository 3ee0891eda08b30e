"""The attributes of a tag. Only what is not words is dropped, wherever it stands."""

import re
from collections.abc import Iterator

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
_LETTER = re.compile(r"[^\W\d_]|&#")
_VOWEL = re.compile("[aeiouy]")
_SPELLED_OUT = re.compile(r"(?<![a-zA-Z])(?:[a-zA-Z][\W_]{1,3}){8}")
_LONGEST_LABEL = 16


class Attributes:
    """Reads the attributes of one text, in which a short name is read only the first time."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._seen: set[str] = set()

    def readable(self, start: int, end: int) -> Iterator[Span]:
        """The stretches of a tag that could say something to a model."""
        stretch = None
        for attribute in _ATTRIBUTE.finditer(self._text, start, end):
            name, value = attribute[1].lower(), attribute.lastindex or 1
            if value == 1 and name not in _LAYOUT:
                # Bare words in a tag are one text, not one attribute each.
                stretch = (stretch[0] if stretch else attribute.start(), attribute.end())
                continue
            if stretch:
                yield stretch
                stretch = None
            if name in _LAYOUT or _OFFICE_NAME.fullmatch(name):
                if value > 1 and _holds_words(attribute[value]):
                    yield attribute.span(value)
                continue
            if self._is_news(name):
                yield attribute.span(1)
            if _LETTER.search(attribute[value]):
                yield attribute.span(value)
        if stretch:
            yield stretch

    def _is_news(self, name: str) -> bool:
        if _TEXT_NAME.fullmatch(name):
            return _holds_words(name)
        is_new = name not in self._seen or len(name) > _LONGEST_LABEL
        self._seen.add(name)
        return is_new


def _holds_words(value: str) -> bool:
    """Whether there is more to it than abbreviations, style terms and a name or two."""
    if len(value) < 8:
        return False
    if _ENCODED.search(value) or _SPELLED_OUT.search(value):
        return True
    words = {word.lower() for word in WORD.findall(value)} - _STYLE
    function_words = len(words & FUNCTION_WORDS)
    others = sum(len(word) > 2 and bool(_VOWEL.search(word)) for word in words - FUNCTION_WORDS)
    return others + 2 * function_words >= (3 if value.replace(" ", "").isalpha() else 4)
