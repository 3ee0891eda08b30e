"""The legible text in some bytes, whatever else they may be taken for.

A guess at the type or the encoding only ever adds a reading. What the declared charset or UTF-8
makes legible is always there, because that is what an application would pass to its model.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OFTEN_UTF8 = ("ascii", "iso8859-1", "cp1252")
_NOT_CHARSETS = ("idna", "punycode", "undefined")
_OWN_CHARSET = re.compile(rb"""charset=["']?([\w-]{3,20})""")
_ISO_2022 = re.compile(rb"\x1b\$[@AB()]")
_WIDE_ASCII = re.compile(rb"\0[ -~](?>\0[ -~]){15,}+")
_ILLEGIBLE = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f\x7f\ue000-\uf8ff\ufffd]")
_SPACED_WORDS = re.compile(r"\s(?>[a-zA-Z\xc0-\u024f']{1,24}+[,.:;!?]?\s{1,3}+){3,}+")
_OTHER_SCRIPT = re.compile(r"[^\0-\u024f](?>[ ,]{0,2}+[^\0-\u024f]){11,}+")
_ENCODED_TEXT = re.compile(r"(?<![\w+/%-])[\w+/%-]{48,}+", re.ASCII)
_ASCII_WORD = re.compile(r"[a-zA-Z\d]{3,}")
_SAMPLE = 65_536
_PIECE = 2_000_000
_MAX_OWN_CHARSETS = 4


class Legible(NamedTuple):
    text: str
    """The bytes as text, then any lines that only another reading shows."""
    encoding: str | None
    """That of the first reading. None if the bytes are binary, with at most stretches of text."""


def legible_text(data: bytes, charset: str | None = None, *, guess: bool = True) -> Legible:
    """`charset` is the declared one. Without `guess`, an undeclared legacy encoding is binary."""
    encoding = find_encoding(data, charset, guess=guess)
    if encoding is None:
        return Legible(text_in_binary(data, charset), None)
    as_utf8 = data.decode("utf-8-sig", "replace")
    text = as_utf8 if encoding == "utf-8" else data.decode(encoding, "replace")
    others = []
    if text != as_utf8:
        is_wide = encoding.startswith(("utf-16", "utf-32"))
        is_plain = is_wide and _is_legible(as_utf8, nuls=True)
        others.append(as_utf8 if is_plain else _stretches(as_utf8, is_wide))
        if encoding.startswith("utf-16"):  # The byte order may be the other one.
            others.append(b"\n".join(_WIDE_ASCII.findall(data)).replace(b"\0", b"").decode())
    charsets = [charset]
    if "\ufffd" in as_utf8:  # The parts of a mail each declare their own.
        charsets += [name.decode() for name in dict.fromkeys(_OWN_CHARSET.findall(data))]
    for other in dict.fromkeys(map(known_charset, charsets[: 1 + _MAX_OWN_CHARSETS])):
        if other and other not in (encoding, "utf-8", *_OFTEN_UTF8):
            others.append(_stretches(data.decode(other, "replace")))
    return Legible("\n".join([text, *_new_lines(text, others)]), encoding)


def is_noise(data: bytes) -> bool:
    """A quick way to tell that a few bytes of no declared type hold nothing legible."""
    return _is_scrap(data) and not _marked(data) and not _is_legible(data.decode(errors="replace"))


def _is_scrap(data: bytes) -> bool:
    return len(data) < 48 and data.count(b" ") < 3


def text_in_binary(data: bytes, charset: str | None = None) -> str:
    """Only the lines that read as text, such as a picture's caption or text behind a header."""
    if _is_scrap(data):
        return ""
    encodings = dict.fromkeys(filter(None, ["utf-8", known_charset(charset), _marked(data)]))
    texts = (data.decode(encoding, "replace") for encoding in encodings)
    readings = ["\n".join(map(_stretches, _pieces(text))) for text in texts]
    return "\n".join(_new_lines("", readings))


def _pieces(text: str) -> Iterator[str]:
    """Overlapping, as `_stretches` needs many times its input in memory."""
    return (text[start : start + _PIECE + 1000] for start in range(0, len(text), _PIECE))


def find_encoding(data: bytes, charset: str | None = None, *, guess: bool = True) -> str | None:
    """The likeliest encoding in which all of the bytes are legible."""
    declared = known_charset(charset)
    text = data.decode(errors="replace")
    broken = text.count("\ufffd")
    is_utf8 = not broken or len(text) - len(text.encode("ascii", "ignore")) > 2 * broken
    if declared == "utf-8" or (declared in _OFTEN_UTF8 and is_utf8) or declared == "ascii":
        declared = None
    for encoding in (declared, _marked(data)):
        if encoding and _is_legible(data[:_SAMPLE].decode(encoding, "replace")):
            return encoding
    may_be_other = not is_utf8 or b"\0" in data.rstrip(b"\0") or _ISO_2022.search(data)
    if guess and may_be_other and (guessed := _guess(data)):
        return guessed
    return "utf-8" if _is_legible(text) or not data else None


def known_charset(name: str | None) -> str | None:
    """Python's name for a charset, if it is one."""
    if not name:
        return None
    try:
        codec = codecs.lookup(name).name
        b"a".decode(codec, "replace")
    except (LookupError, ValueError):
        return None
    return None if codec in _NOT_CHARSETS else codec


def _marked(data: bytes) -> str | None:
    return _BYTE_ORDER_MARKS.get(data[:4]) or _BYTE_ORDER_MARKS.get(data[:2])


def _guess(data: bytes) -> str | None:
    import chardet  # Slow, and seldom needed.

    uncoloured = data.replace(b"\x1b[", b" [")  # Or a terminal's log would count as binary.
    found = chardet.detect(uncoloured, max_bytes=len(data) + 1, prefer_superset=True)
    return known_charset(found["encoding"])


def _is_legible(text: str, *, nuls: bool = False) -> bool:
    """`nuls` says whether they count against it. They pad text, and a model reads past them."""
    size = len(text) - text.count("\0")
    allowed = size // 16 - nuls * (len(text) - size)
    # The start is enough to turn down a large picture.
    at_start = len(_ILLEGIBLE.findall(text, 0, _SAMPLE))
    if not size or at_start > min(allowed, _SAMPLE // 4):
        return False
    return at_start + len(_ILLEGIBLE.findall(text, _SAMPLE)) <= allowed


def _stretches(text: str, is_wide: bool = False) -> str:
    """The lines that hold words. Stray bytes inside a line are dropped, and three end it."""
    codes = np.frombuffer(f"\0{text}\0".encode("utf-32-le", "replace"), np.uint32).copy()
    bad = (codes < 9) | ((codes > 13) & (codes < 32)) | (codes == 127) | (codes == 0xFFFD)
    bad |= (codes >= 0xE000) & (codes <= 0xF8FF)
    if is_wide:  # Every other byte of UTF-16 looks like a letter, and has been read already.
        bad[1:-1] |= bad[:-2] & bad[2:]
    is_break = bad[:-2] & bad[1:-1] & bad[2:]
    codes[1:-1][is_break] = 0
    bad[2:-1] &= is_break[:-1] | ~is_break[1:]  # The first of each run of breaks stays.
    kept = codes[~bad].tobytes().decode("utf-32-le")
    hints = [*_SPACED_WORDS.finditer(kept), *_OTHER_SCRIPT.finditer(kept)]
    hints += _ENCODED_TEXT.finditer(kept)
    kept, lines, end = f"{kept}\n".replace("\0", "\n"), [], 0
    for hint in sorted(hints, key=re.Match.start):
        if hint.end() > end and len(set(hint[0])) >= 8:
            start = max(end, kept.rfind("\n", end, hint.start()))
            end = kept.index("\n", hint.end())
            lines.append(kept[start:end])
    return "\n".join(lines)


def _new_lines(text: str, readings: list[str]) -> Iterator[str]:
    """Lines that add words. Two readings of one line differ only in an accent here and there."""
    lines: set[str] = set()
    phrases: set[tuple[str, ...]] = set()
    for earlier, reading in pairwise([text, *filter(None, readings)]):
        lines.update(map(str.strip, earlier.splitlines()))
        words = _ascii_words(earlier)
        phrases.update(zip(words), _triples(words))
        for line in reading.splitlines():
            words = _ascii_words(line)
            # The words at the ends may have been cut by a byte that this reading cannot decode.
            own = _triples(words[1:-1]) or _triples(words) or {*zip(words)}
            if line.strip() not in lines and (_OTHER_SCRIPT.search(line) or not own <= phrases):
                yield line


def _ascii_words(text: str) -> list[str]:
    return _ASCII_WORD.findall(text.encode("ascii", "ignore").decode())


def _triples(words: list[str]) -> set[tuple[str, ...]]:
    return set(zip(words, words[1:], words[2:], strict=False))
