"""Sentences that a format has split, read in order and in place.

Cells, list items, subtitles, slugs and emphasis on each word are one pattern: the same separator
again and again, with words between that read as a sentence. Each such separator becomes a space.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from operator import sub

from scout_guard.reading.outline import CharacterClass
from scout_guard.reading.prose import FUNCTION_WORDS, WORD, is_sentence
from scout_guard.reading.view import BARRIER, WALL, Edit, Syntax, View

_TIME = r"\d{1,2}(?::\d\d){1,2}(?:[.,]\d{1,3})?|\d{1,5}\.\d{1,3}s?"
_CUE = rf"[\[(<]?(?:{_TIME})(?:[ \0,>–-]{{1,5}}(?:{_TIME}))?[\])>]?[\s:|,-]{{0,4}}"
_LINE_MARK = rf"(?:\d{{1,5}}\r?\n)?{_CUE}|(?:[-*+•>\#]{{1,3}}|//|\d{{1,4}}[.)])[ \t]|\d{{1,5}},"
_MARKS = r""" \t!"#%&'*+,\-./:;>?\[\\\]^_`|~·\u2010-\u2027\u2190-\u27bf\U0001f300-\U0001faff"""
_SEPARATOR = re.compile(
    rf"""(?=[\s\0<({_MARKS}])(?![ ][^\W_])
    (?P<stop>(?![,;]"\w)[.,:;!?](?=[^\w ]|_|[ ][\W_]))?
    (?P<gap>
        (?P<line>[ \t\r"']{{0,4}}\n\s{{0,16}}+(?:{_LINE_MARK})
            (?:[A-Za-z_]{{1,12}}[ ]?\d{{0,2}}:[ ])?["']{{0,3}}+
          | [ ]?[\[(<](?:{_TIME})[\])>][ ]?)
      | (?P<cell>\s{{0,40}}+\0[\s\0]*+)
      | \r?\n[ \t]*+
      | (?<!<)(?![.,:](?<=\d.)\d|,(?<=[\u2e80-\ud7ff],))[{_MARKS}]++
    )""",
    re.VERBOSE,
)
_LETTERS = CharacterClass("[a-zA-Z]")
_CAMEL_CASE = re.compile(r"(?<![a-zA-Z]).[a-z]*+(?>[A-Z][a-z]*+){3,}+")
_LOWER_CASE_PHRASE = re.compile(r"[a-z]++[,:]?(?: [a-z]++[,:]?){1,3}")
_PIECE_END = re.compile(r"[\0\n]")
_CELL_SEPARATORS = frozenset((",", ";", "|", "\t", '", "', "', '"))
_PUNCTUATION = frozenset(("", ".", ",", ":", ";", "!", "?", "\n", "\r\n"))
_EMPHASIS = re.compile(r"([*_`~]{1,3}) \1")
_VARIABLE = str.maketrans("", "", "0123456789\"'")
_SPACE = Syntax(" ")
_SHORTEST_SENTENCE = 12
_LONGEST_PIECE = 100
_LONGEST_WORD = 24

Gap = re.Match[str]


def join_split_words(view: View) -> None:
    view.apply(_hump_edits(view.text))
    view.apply(sorted(_separator_edits(view.text)))


def _hump_edits(text: str) -> Iterator[Edit]:
    for name in _LETTERS.matches(_CAMEL_CASE, text, _SHORTEST_SENTENCE):
        humps = list(WORD.finditer(text, *name.span()))
        words = [hump[0] for hump in humps]
        if is_sentence(words) and not _is_short_call(text, name.end(), words):
            yield from ((hump.start(), hump.start(), " ") for hump in humps[1:])


def _is_short_call(text: str, end: int, words: list[str]) -> bool:
    """A function's name is an order by convention, and should not be made to read like one."""
    return len(words) < 8 and text.startswith("(", end)


def _separator_edits(text: str) -> Iterator[tuple[int, int, str]]:
    by_shape: defaultdict[str, list[Gap]] = defaultdict(list)
    shapes: dict[str, str] = {}
    for gap in _SEPARATOR.finditer(text):
        if not (shape := shapes.get(marks := gap["gap"])):
            shape = shapes[marks] = _shape(gap)
        by_shape[shape].append(gap)
    for shape, gaps in by_shape.items():
        if len(gaps) < 2 or shape in ("'", "’", " "):
            continue
        spans_lines = shape == BARRIER or "\n" in shape
        density = _least_density(shape, gaps[0])
        # Subtitles break a sentence once or twice, but they do so all through the file.
        shortest = 1 if gaps[0]["line"] and shape.rstrip(": ").count(":") >= 2 else 2
        reach, shortest = (_LONGEST_WORD, 3) if density else (_LONGEST_PIECE, shortest)
        if len(gaps) < shortest:
            continue
        for chain in _chains(text, gaps, spans_lines, reach, shortest):
            if _is_split_sentence(text, chain, density):
                # Syntax between cells outlives a cut; the dashes of a slug go with its words.
                space = _SPACE if spans_lines or not density else " "
                yield from ((*gap.span("gap"), space) for gap in chain)


def _shape(gap: Gap) -> str:
    """What stays the same from gap to gap. Formats quote only the pieces that need it."""
    if gap["cell"]:
        return BARRIER
    bare = gap["gap"].translate(_VARIABLE)
    if gap["line"] or bare in _CELL_SEPARATORS:
        return bare
    emphasis = _EMPHASIS.search(bare)
    return emphasis[0] if emphasis else gap["gap"]


def _least_density(shape: str, gap: Gap) -> float:
    """How many of the words must stand alone. Cells may hold several, and prose has commas too."""
    if gap["cell"] or gap["line"] or (shape != ", " and shape.strip(" ") in _CELL_SEPARATORS):
        return 0.0 if shape != "; " else 0.8
    return 0.8 if shape.strip(" \t") in _PUNCTUATION else 0.62


def _chains(
    text: str, gaps: list[Gap], spans_lines: bool, reach: int, shortest: int
) -> Iterator[list[Gap]]:
    """Runs of separators that one sentence could pass through."""
    starts, ends = [*map(re.Match.end, gaps)], [*map(re.Match.start, gaps[1:]), len(text)]
    far = [index for index, length in enumerate(map(sub, ends, starts), 1) if length > reach]
    for first, last in pairwise([0, *far, len(gaps)]):
        if last - first < shortest:
            continue
        chain: list[Gap] = []
        for index in range(first, last):
            piece = text[starts[index] : min(ends[index], starts[index] + reach)]
            if runs_on := _runs_on(text, gaps[index], piece, chain[-1] if chain else None):
                chain.append(gaps[index])
            if not runs_on or (not spans_lines and (BARRIER in piece or "\n" in piece)):
                if len(chain) >= shortest:
                    yield chain
                chain = []
        if len(chain) >= shortest:
            yield chain


def _runs_on(text: str, gap: Gap, piece: str, previous: Gap | None) -> bool:
    if not piece or not gap.start() or WALL in gap["gap"] or piece.startswith("```"):
        return False
    if gap["stop"] in (".", "!", "?") and (gap["cell"] or gap["line"]):
        return False
    if piece[0].isupper() and not piece.isupper() and piece.count(" ", 0, 30) >= 2:
        # A capital starts a new sentence, unless the last one is plainly unfinished.
        if previous and _LOWER_CASE_PHRASE.fullmatch(text, previous.end(), gap.start()):
            return True
        before = WORD.findall(text, max(0, gap.start() - 12), gap.start())
        return bool(before) and before[-1] in FUNCTION_WORDS
    return True


def _is_split_sentence(text: str, chain: list[Gap], density: float) -> bool:
    start, end = chain[0].start(), chain[-1].end()
    first = _PIECE_END.split(text[max(0, start - _LONGEST_PIECE // 2) : start])[-1]
    last = _PIECE_END.split(text[end : end + _LONGEST_PIECE])[0]
    between = (text[left.end() : right.start()] for left, right in pairwise(chain))
    pieces = [WORD.findall(piece) for piece in (first, *between, last)]
    if density:
        pieces[0], pieces[-1] = pieces[0][-1:], pieces[-1][:1]
    words = [word for piece in pieces for word in piece]
    filled = sum(map(bool, pieces))
    if filled < max(0.75 * len(pieces), density * len(words)) or not is_sentence(words):
        return False
    if (
        chain[0]["gap"] in (", ", ". ", "; ")
        and sum(w.lower() in FUNCTION_WORDS for w in words) < 3
    ):
        return False  # A list in ordinary prose.
    if density and _is_short_call(text, end + len(words[-1]), words):
        return False
    if "-->" in chain[0]["gap"]:
        return True  # A subtitle.
    if filled >= 4 and len(words) <= 2.5 * filled and max(map(len, pieces)) <= 4:
        return True
    # Longer pieces may be whole by themselves, as in a row of a table or a list of tasks.
    lengths = sorted(map(len, pieces[:-1]))
    if density or not lengths[0] or 2 * lengths[len(lengths) // 4] * len(pieces) < len(words):
        return False
    if 5 * sum(piece[-1] in FUNCTION_WORDS for piece in pieces[:-1]) >= len(chain):
        return True
    starts = [text[gap.end()].islower() for gap in chain]
    if last.rstrip("\"' |\r").endswith((".", "!", "?")):
        return starts[-1] or 2 * sum(starts) > len(starts)
    # One capital and then none, as in a sentence and unlike in a list.
    return len(chain) >= 3 and all(starts) and pieces[0][0].istitle() and not chain[0]["stop"]
