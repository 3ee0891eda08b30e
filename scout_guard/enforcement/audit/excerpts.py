"""What a finding says, and a digest by which its like can be counted without keeping the text."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby, islice, takewhile

from scout_guard.errors import InputTooLarge
from scout_guard.inputs import Channel
from scout_guard.reading import BARRIER, View, read
from scout_guard.reading.view import Path
from scout_guard.reading.windows import sentences
from scout_guard.results import Finding
from scout_guard.routing.siblings import Sentence

LONGEST_EXCERPT = 2000
_LONGEST_NAME = 3
"""In words. A longer run of capitalised words could be a sentence of its own."""
_FEWEST_WORDS = 3


class Excerpts:
    """The sentences of one text as the detectors read them, which is also how `learn` takes them.

    A slice of the source would not do: out of its mail or its JSON, it decodes differently.
    """

    def __init__(self, text: str) -> None:
        try:
            self._view = read(text)
        except InputTooLarge:
            self._view = View(text)
        self._sentences = sentences(self._view.text)

    def at(self, path: Path) -> str:
        """The sentences that a span touches, as many of them as fit in `LONGEST_EXCERPT`."""
        excerpt = ""
        for sentence in self._touched(path):
            if excerpt and len(excerpt) + len(sentence) > LONGEST_EXCERPT:
                break
            excerpt += sentence[:LONGEST_EXCERPT]
        return excerpt.strip().encode(errors="replace").decode()

    def _touched(self, path: Path) -> Iterator[str]:
        view, (start, end) = self._view, path[0]
        first = bisect_right(self._sentences, start, key=lambda span: view.locate(*span)[1])
        following = islice(self._sentences, first, None)
        for opening, closing in takewhile(lambda span: view.locate(*span)[0] < end, following):
            sentence = view.text[opening:closing].replace(BARRIER, "\n")
            if sentence.strip():
                span = closing - len(sentence.lstrip()), opening + len(sentence.rstrip())
                if any(_overlap(path, traced) for traced in view.trace(*span)):
                    yield sentence.lstrip()


def innermost(finding: Finding, outer: Path = ()) -> Iterator[tuple[Finding, Path]]:
    """The finding, or if it stands for an encoded part, those inside. Each comes with its path."""
    path = (*outer, (finding.start, finding.end))
    if not finding.inner:
        yield finding, path
    for each in finding.inner:
        yield from innermost(each, path)


def template(excerpt: str) -> tuple[str, ...]:
    """The words of an excerpt, with a placeholder for each name, number and address."""
    tokens, kinds, plain = Sentence.of(excerpt)
    words: list[str] = []
    pairs = (
        (token, "word" if kind == "name" and _opens_sentence(tokens, at) else kind)
        for at, (token, kind) in enumerate(zip(tokens, kinds, strict=True))
    )
    for kind, run in groupby((pair for pair in pairs if pair[1] != "mark"), lambda pair: pair[1]):
        own = [token for token, _ in run]
        # With hardly a plain word, as in a title, the capitalised words are what it says.
        is_wording = kind == "name" and (len(own) > _LONGEST_NAME or len(plain) < _FEWEST_WORDS)
        words += own if kind == "word" or is_wording else [f"<{kind}>"]
    return tuple(words)


def pattern(excerpt: str, channel: Channel) -> str:
    """One digest of the whole template. Digests of single words would give the words away."""
    return hashlib.sha256(" ".join([channel, *template(excerpt)]).encode()).hexdigest()[:12]


def _opens_sentence(tokens: tuple[str, ...], at: int) -> bool:
    """Whether a word may owe its capital to its place: "Keep it" is not like "Delete it"."""
    is_first = at == 0 or tokens[at - 1] in (".", "!", "?", ":")
    return is_first and tokens[at + 1 : at + 2] != (",",)


def _overlap(one: Path, other: Path) -> bool:
    return all(a[0] < b[1] and b[0] < a[1] for a, b in zip(one, other, strict=False))
