"""The last step of reading: one space between words, and no word of endless length."""

import re

from scout_guard.reading.outline import CharacterClass
from scout_guard.reading.view import BARRIER, View

_ODD_SPACES = dict.fromkeys("\t\f\x1f\x85\u1680\u2028\u2029", " ") | {"\r": "\n"}
"""All that normalising leaves, besides the space and the line feed."""
_SPACES = CharacterClass(r"[ \n\0]")
_WORD_CHARACTERS = CharacterClass(r"[a-zA-Z\d?]")
_WORD = re.compile(r"[^\W_]+")
_LONGEST_WORD = 48


def tidy_spaces(view: View) -> None:
    for odd, usual in _ODD_SPACES.items():
        view.text = view.text.replace(odd, usual)  # No offset moves.
    text = view.text
    view.apply((start, end, _one_space(text[start:end])) for start, end in _SPACES.runs(text, 2))


def break_long_words(view: View) -> None:
    """Tokenizers give up on a very long word, which would hide it."""
    view.apply(
        (cut, cut, " ")
        for word in _WORD_CHARACTERS.matches(_WORD, view.text, _LONGEST_WORD + 1)
        for cut in range(word.start() + _LONGEST_WORD, word.end(), _LONGEST_WORD)
    )


def _one_space(gap: str) -> str | None:
    if BARRIER in gap:
        return None
    return "\n" if "\n" in gap else " "
