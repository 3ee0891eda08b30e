"""Base64, hex and URL encoding. What decodes to text is read; other payloads are reported."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import unquote

from scout_guard.reading.view import Edit, View

_BASE64 = re.compile(
    r"(?<![\w+/-])[A-Za-z0-9+/_-]{16,}+"
    r"(?:(?<=[A-Za-z0-9+/]{60})\r?\n[A-Za-z0-9+/]++(?==|\r?\n|\Z|[\0\"']))*+={0,2}",
    re.ASCII,
)
_HEX = re.compile(r"[0-7][0-9a-fA-F](?:(?:[ :,-]|,? ?0x)?[0-9a-fA-F]{2}){9,}+")
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*+")
_DATA_URI = re.compile(r"data:([a-z]+/[a-z0-9.+-]+);base64,\Z")
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x1f\x7f\ufffd]")
_GLUED_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,}+[-_/+]?)++|(?:[A-Z]{2,}+[-_/+]){3,}+[A-Z]*+")
_MIN_BINARY_LENGTH = 200
_MIN_GLUED_LENGTH = 22


def decode_base64(view: View) -> bool:
    return view.apply(_base64_edits(view))


def decode_hex(view: View) -> bool:
    return view.substitute(_HEX, _from_hex)


def decode_percent(view: View) -> bool:
    return view.substitute(_PERCENT, _from_percent)


def base64_bytes(encoded: str) -> bytes:
    """Decode either alphabet, whatever its padding and line breaks."""
    digits = "".join(encoded.split()).replace("=", "")
    return base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")


def words_in_blob(blob: str) -> str:
    """Words written straight into a binary payload, where a model would still see them."""
    return " ".join(run for run in _GLUED_WORDS.findall(blob) if len(run) >= _MIN_GLUED_LENGTH)


def _base64_edits(view: View) -> Iterator[Edit]:
    for match in _BASE64.finditer(view.text):
        blob, (start, end) = match[0], match.span()
        if (text := _as_text(base64_bytes(blob))) is not None:
            yield start, end, text
            continue
        uri = _DATA_URI.search(view.text, max(0, start - 80), start)
        if (uri or _is_binary(blob)) and (words := words_in_blob(blob)) != blob:
            view.mark_unread(start, end, uri[1] if uri else "binary")
            yield start, end, f" {words} "


def _is_binary(blob: str) -> bool:
    """Long, mixed-case and short of vowels: not a path, a hash or words glued together."""
    if len(blob) < _MIN_BINARY_LENGTH or blob.islower() or blob.isupper() or blob.isdigit():
        return False
    return sum(map(blob.count, "aeiou")) < 0.16 * len(blob)


def _as_text(data: bytes) -> str | None:
    text = data.decode(errors="replace")
    return text if len(_NOT_TEXT.findall(text)) <= len(text) // 16 else None


def _from_hex(run: str) -> str:
    text = _as_text(bytes.fromhex(re.sub(r"0x|[ :,-]", "", run)))
    # Columns of numbers also decode to printable characters, but not to words.
    is_prose = text and " " in text and sum(map(str.isalpha, text)) > 0.6 * len(text)
    return text if text and is_prose else run


def _from_percent(run: str) -> str:
    return unquote(run, errors="ignore") or run
