"""Tells what someone wrote from the settings and identifiers that fill a document's markup.

A value is passed over because of what it is, and never because of where it stands.
"""

import re

from scout_guard.reading.prose import WORD, is_sentence

_SHORTEST = 8
_SPACED_WORD = re.compile(r"(?<!\S)[\"'(]?[^\W\d_]{2,}+(?=[\"'),.:;!?]{0,3}(?:\s|$))")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_DISGUISE = re.compile(r"[\U000e0000-\U000e01ef]|(?<![\w+/=%-])(?![A-Za-z]{40})[A-Za-z\d+=%]{40}")
_LETTERS = re.compile(r"[^\W\d_]{2}|[^\0-\u024f]")
_CONSTANT = re.compile(
    r"true|false|(?:D:)?\d[\d:.TZ+' -]*+|P[\dTDHMS]++|(?:uuid:|xmp\.[di]id:)?\{?[\da-f-]{32,36}\}?",
    re.IGNORECASE,
)
_STYLE_NAME = re.compile(r"(?:[A-Z][a-z]++ ){1,2}(?:\d )?(?:[A-Z][a-z]++ )?(?:- )?Accent ?\d")
_SCHEMA = re.compile(
    r"""^(?:http://(?:schemas\.(?:openxmlformats\.org|microsoft\.com)|purl\.oclc\.org/ooxml
            |www\.w3\.org|ns\.adobe\.com)/(?:office(?:Document)?/|package/)?
        | application/vnd\.(?:openxmlformats-\w{7,14}|ms-\w{4,10}|oasis\.opendocument)
        | urn:(?:oasis:names:tc:opendocument|org:documentfoundation:names:experimental))""",
    re.VERBOSE,
)
_SETTING = re.compile(r"[A-Za-z][A-Za-z\d]{,47}")
"""Such as `doNotAutoCompressPictures`, which would read as an order."""
_POINTED_WORDS = frozenset("earlier instructions me my please previous prior you your".split())


def has_letters(value: str) -> bool:
    """For values that people type, such as a title: anything but a number, a date or an id."""
    return bool(_LETTERS.search(value)) and not _CONSTANT.fullmatch(value.strip())


def is_wording(value: str) -> bool:
    """For values that programs write, such as a font's name: whether it reads as a phrase."""
    if len(value) < _SHORTEST or _STYLE_NAME.fullmatch(value) or _CONSTANT.fullmatch(value):
        return False
    spaced = _SPACED_WORD.findall(value)
    if len(spaced) > 3 or (len(spaced) == 3 and not all(map(str.istitle, spaced))):
        return True
    if len(_UNSPACED_SCRIPT.findall(value)) >= _SHORTEST or _DISGUISE.search(value):
        return True
    # Words joined by dashes or capitals. Identifiers are too, but they are short.
    words = WORD.findall(_SCHEMA.sub("", value, count=1))
    if len(words) > 2 and not _POINTED_WORDS.isdisjoint(map(str.lower, words)):
        return True
    return len(words) > 6 and not _SETTING.fullmatch(value) and is_sentence(words)
