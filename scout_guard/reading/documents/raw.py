"""What a program would see if it took a document's bytes for text, and its format does not show."""

import re

from scout_guard.reading.documents.extraction import Extraction
from scout_guard.reading.legible import legible_text, text_in_binary

_PDF_SYNTAX = re.compile(rb"stream\r?\n[!-uz\r\n]*+(?P<ascii85>~>)?|end(?:stream|obj)\b")
_BREAK = b"\0\0\0"
_PHRASE = re.compile(r"(?<![^\W\d_])[^\W\d_]{2,}+(?>[,.:;!?]? [^\W\d_]++){2,}+")
_OPERATORS = re.compile(r"(?>\b\w{1,2}\b\W*+)++")


def text_outside(data: bytes, extraction: Extraction) -> list[str]:
    if not extraction.sections:
        return [legible_text(data, guess=False).text]
    lines = text_in_binary(_PDF_SYNTAX.sub(_without_syntax, data)).splitlines()
    known = set(_PHRASE.findall(extraction.text)) if lines else set()
    return [line for line in dict.fromkeys(lines) if not _is_known(line, known)]


def _without_syntax(match: re.Match[bytes]) -> bytes:
    return _BREAK if match["ascii85"] or match[0].startswith(b"end") else match[0]


def _is_known(line: str, known: set[str]) -> bool:
    """An uncompressed page or part shows the same phrases again, between its own syntax."""
    phrases = _PHRASE.findall(line)
    return bool(phrases) and all(each in known or _OPERATORS.fullmatch(each) for each in phrases)
