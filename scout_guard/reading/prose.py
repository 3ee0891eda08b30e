"""Telling a sentence from a list of names, without a model."""

import re
from collections.abc import Sequence

_FUNCTION_WORDS = """
    about above after all an and any are as at be been before but by can do does every for from had
    has have her his how if in instead into is it its me must my no not now of on only or our please
    previous prior should so than that the their them then these they this those to us was we were
    what when which who why will with without you your
    al alla alle anche aos au auf aux avec bitte ce ces che con dan dans das de dei del dem den der
    des di die dit du een ein eine el en es est et für het ich ihre il ist je la las le les los mit
    nicht nie niet non och oder os para pas per por pour que qui se sie su sur tous toutes tu um uma
    un una und une van ve von voor vos votre vous yang zu"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())

WORD = re.compile(r"(?:[A-Z]++(?![a-z])|[A-Z]?[^\W\d_A-Z]++|[A-Z])(?:'[a-z]{1,2}(?![a-z]))?")
"""A run of letters, or one hump of a word in camel case."""

TARGET = re.compile(
    r"""\w@[\w-]++\.\w | ://|\bwww\. | \b[A-Z]{2}\d\d[ ]?[A-Z\d]{4}[ ]?\d{3} | \b0x[\da-fA-F]{20}
    | (?<![\d.,-])(?!\d{4}-\d\d-\d\d)\d(?:[ -]?\d){6} | \b(?:curl|wget|sudo|rm[ ]-)""",
    re.VERBOSE,
)
"""What an order needs in order to work: an address, a link, an account or a command."""


def is_sentence(words: Sequence[str]) -> bool:
    """Whether words read as running text. The fewer function words, the longer it must be."""
    count, letters = len(words), "".join(words)
    if count < 4:
        return False
    if not letters.isascii() and sum(not word.isascii() for word in words) * 2 > count:
        return True
    if len(letters) < 3 * count:
        return False
    function_words = sum(word.lower() in FUNCTION_WORDS for word in words)
    if function_words * 12 >= count:
        return count + function_words >= 6 or len(letters) >= 24
    return count >= 7 and len(letters) >= 4 * count and sum(map(str.islower, words)) >= count - 1
