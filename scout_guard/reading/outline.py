"""Quick ways to find the few places where a slow pattern could match.

`re` tries a pattern at each character, which takes ten times as long as a search in bytes.
"""

import re
from collections.abc import Iterator

from scout_guard.inputs import Span

_ORDINARY = bytes([*b"\t\n\r", *range(32, 127)])


class CharacterClass:
    """Given as a pattern. All that is not ASCII is taken for a question mark."""

    def __init__(self, pattern: str) -> None:
        is_member = re.compile(pattern).match
        self._table = "".join("x" if is_member(chr(code)) else "-" for code in range(256)).encode()

    def outline(self, text: str) -> bytes:
        """An `x` for each member and a `-` for each other character."""
        return text.encode("ascii", "replace").translate(self._table)

    def runs(self, text: str, least: int) -> Iterator[Span]:
        outline, shortest, end = self.outline(text) + b"-", b"x" * least, 0
        while (start := outline.find(shortest, end)) >= 0:
            end = outline.index(b"-", start + least)
            yield start, end

    def matches(self, pattern: re.Pattern[str], text: str, least: int) -> Iterator[re.Match[str]]:
        """Those that lie inside a run."""
        return (match for run in self.runs(text, least) for match in pattern.finditer(text, *run))


def unusual_characters(text: str) -> str:
    """A text without its printable ASCII characters, tabs and line breaks."""
    encoded = text.encode(errors="surrogatepass")
    return encoded.translate(None, _ORDINARY).decode(errors="surrogatepass")
