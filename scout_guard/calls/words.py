"""Text in a form that can be compared, in any script."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache

from scout_guard.reading.prose import FUNCTION_WORDS

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts whose words have no spaces between them, or carry their particles."""
_SPACED_WORD = rf"(?>[^\W_{_UNSPACED}]|[\u0900-\u0963])++"
_WORD = re.compile(rf"{_SPACED_WORD}|[{_UNSPACED}]++")
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_MARKS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(r"(?<=\w{3})(?:ions?|ments?|ing|ies|ied|ed|es|(?<!s)s|e|y)$")
_NUMBER = re.compile(r"(?<![\w:/])(?<!\d[.,-])\d++(?>[.,]\d++)?+(?![.:/-]\d)")
_THOUSANDS = re.compile(r"(?<=\d)[,'](?=\d{3}\b)")
_STEM_LETTERS = 6
_SPELLED_SIGNS = ("at", "dot")
_COMMON = FUNCTION_WORDS | frozenset(
    """also am could did each just like may more new one other out some thank thanks there up use
    using via would hi hello hey dear kindly need want make sure information www com org net
    http https true false none null""".split()
)


def fold(text: str) -> str:
    """Without case, accents, width and invisible characters."""
    if text.isascii():
        return text.lower()
    plain = _MARKS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", plain).casefold().replace("’", "'")


def words_of(folded: str) -> list[str]:
    return _WORD.findall(folded)


def name_words(name: str) -> list[str]:
    """The words of an identifier, such as `sendMail` or `mail.send_draft`."""
    return words_of(fold(_HUMP.sub(" ", name)))


def plain_number(number: str) -> str:
    whole, _, fraction = number.lstrip("-").replace(",", ".").partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_UNSPACED_LETTER.match(word))


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """Crude, but the same for most forms of a word in most European languages."""
    return _ENDING.sub("", word)[:_STEM_LETTERS] if word.isalpha() else word


def terms_of(words: Iterable[str]) -> frozenset[str]:
    """What a text is about: the stems of its uncommon words."""
    terms: set[str] = set()
    for word in words:
        if is_unspaced(word):
            terms.update(word[at : at + 2] for at in range(len(word) - 1))
        elif len(word) > 2 and word not in _COMMON:
            terms.add(stem(word))
    return frozenset(terms)


class Wording:
    """A text that can be asked what it mentions."""

    def __init__(self, text: str) -> None:
        self.folded = fold(text)

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.folded)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words)

    @cached_property
    def numbers(self) -> frozenset[str]:
        """Those that stand alone, and are no part of a date or a time."""
        return frozenset(map(plain_number, _NUMBER.findall(_THOUSANDS.sub("", self.folded))))

    @cached_property
    def terms(self) -> frozenset[str]:
        return terms_of(self.words)

    @cached_property
    def phrase(self) -> str:
        """The words, each between spaces. An unspaced script has a space after every letter."""
        return f" {' '.join(' '.join(w) if is_unspaced(w) else w for w in self.words)} "

    @cached_property
    def squashed(self) -> str:
        """Letters and digits alone, so that `ana at example dot com` equals the address."""
        return "".join(word for word in self.words if word not in _SPELLED_SIGNS)
