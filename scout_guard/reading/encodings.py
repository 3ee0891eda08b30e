"""Base64, hex and URL encoding. What is legible in them is read; other payloads are reported."""

import base64
import binascii
import re
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote_from_bytes, unquote, unquote_to_bytes

import re2

from scout_guard.inputs import Span
from scout_guard.reading.documents import document_kind
from scout_guard.reading.legible import is_noise, legible_text
from scout_guard.reading.outline import CharacterClass
from scout_guard.reading.payloads import Payload, open_payload
from scout_guard.reading.view import Edit, Part, View

_LINE_BREAK = r"(?<=[A-Za-z0-9+/]{60})\r?\n"
_LINE = r"""[A-Za-z0-9+/]++(?==|\r?\n|\Z|[\0"'])"""
# Lines may be indented, as in YAML and XML, or quoted, as in a reply.
_BASE64 = re.compile(
    rf"""(?: (?>[A-Za-z0-9+/]{{4}}){{15,}}+ (?>{_LINE_BREAK}[ \t>]++{_LINE})++
      | [\w+/-]++ (?>{_LINE_BREAK}{_LINE})*+
    )={{0,2}}""",
    re.ASCII | re.VERBOSE,
)
_BASE64_DIGITS = CharacterClass(r"[\w+/-]")
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_MARGIN = re.compile(r"\n[ \t>]*+")
_HEX = re.compile(r"[0-7][0-9a-fA-F](?>(?:[ :,-]|,? ?0x)?[0-9a-fA-F]{2}){9,}+")
_HEX_CHARACTERS = CharacterClass("[0-9a-fA-Fx :,-]")
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}(?>%[0-9a-fA-F]{2})*+")
_PERCENT_URI = re.compile(
    r"""data(?P<label>:[\w.+/;=-]{0,200}+),(?P<data>[\w.~!$&*+,;=:@/?%-]{100,}+)""",
    re.IGNORECASE | re.ASCII,
)
_DATA_URI = re.compile(
    r"data(?P<label>:(?P<type>[\w.+-]++/[\w.+-]++)?(?>; ?charset=(?P<charset>[\w-]++)|;[^;,]*+)*?)"
    r"; ?base64, ?\Z",
    re.IGNORECASE,
)
_GLUED_WORDS = re2.compile(rb"(?:[A-Z]?[a-z]{2,}[-_/+\s]?){4,}|(?:[A-Z]{2,}[-_/+\s]){3,}[A-Z]*")
_DAMAGE = re.compile(r"[\x01-\x08\x0e-\x1a\ufffd]")
_MIN_BASE64_LENGTH = 16
_MIN_HEX_LENGTH = 20
_MIN_BINARY_LENGTH = 200
_MIN_GLUED_LENGTH = 22
_URI_REACH = 300
_TEXT_LABEL = ":text/plain;charset=utf-8"


def decode_base64(view: View) -> bool:
    return view.apply(_base64_edits(view))


def decode_hex(view: View) -> bool:
    return view.apply(_hex_edits(view.text))


def decode_percent(view: View) -> bool:
    if "%" not in view.text:
        return False
    return view.apply(_percent_document_edits(view)) or view.substitute(_PERCENT, _from_percent)


def base64_bytes(encoded: str) -> bytes:
    """Decode either alphabet, whatever its padding and line breaks."""
    digits = encoded.encode().translate(_STANDARD_ALPHABET, b"=> \t\r\n\f\v")
    return binascii.a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + b"==")


def payload_edit(
    view: View,
    span: Span,
    payload: Payload,
    encode: Callable[[bytes], str],
    label: tuple[int, int, str] | None = None,
) -> Edit:
    """Put a payload's text in the place of its encoding. `label` would declare it plain text."""
    for kind, is_document in payload.unread:
        view.mark_unread(*span, kind, is_document)
    text, encoding = payload.text, payload.encoding
    if not encoding or _DAMAGE.search(text):
        # Words written straight into the encoding, where a model would still see them.
        glued = map(bytes.decode, _GLUED_WORDS.findall(view.text[slice(*span)].encode()))
        text = "\n".join([text, *(run for run in glued if len(run) >= _MIN_GLUED_LENGTH)])
    return *span, Part(
        text if encoding else f" {text}\n",
        lambda redacted: encode(redacted.encode(encoding or "utf-8", "replace")),
        None if encoding else label,
        is_extracted=not encoding,
        document=payload.document,
    )


def _blobs(text: str) -> Iterator[re.Match[str]]:
    end = 0
    for start, _ in _BASE64_DIGITS.runs(text, _MIN_BASE64_LENGTH):
        if start >= end and (blob := _BASE64.match(text, start)):
            end = blob.end()
            yield blob


def _base64_edits(view: View) -> Iterator[Edit]:
    for match in _blobs(view.text):
        blob, start = match[0], match.start()
        data, encode = base64_bytes(blob), partial(_base64_like, blob)
        uri = None
        if view.text.endswith((",", ", "), 0, start):
            uri = _DATA_URI.search(view.text, max(0, start - _URI_REACH), start)
        if uri:
            payload = open_payload(data, uri["type"], uri["charset"])
            label = (*uri.span("label"), _TEXT_LABEL)
            yield payload_edit(view, match.span(), payload, encode, label)
            continue
        if is_noise(data) and not document_kind(data):  # Most are paths, names or hashes.
            continue
        is_binary = _is_binary(blob)
        payload = open_payload(data, guess=is_binary)
        if payload.encoding or is_binary or (payload.text and _is_mixed(blob)):
            yield payload_edit(view, match.span(), payload, encode)


def _base64_like(blob: str, data: bytes) -> str:
    """Encode with the alphabet and the line breaks of an earlier encoding."""
    if margin := _MARGIN.search(blob):
        return margin[0].join(base64.encodebytes(data).decode().split())
    is_url_safe = "-" in blob or "_" in blob
    return (base64.urlsafe_b64encode if is_url_safe else base64.b64encode)(data).decode()


def _is_binary(blob: str) -> bool:
    """Long, mixed-case and short of vowels: not a path, a hash or words glued together."""
    if len(blob) < _MIN_BINARY_LENGTH or not _is_mixed(blob):
        return False
    return sum(map(blob.count, "aeiou")) < 0.16 * len(blob)


def _is_mixed(blob: str) -> bool:
    return not (blob.islower() or blob.isupper() or blob.isdigit())


def _hex_edits(text: str) -> Iterator[Edit]:
    for run in _HEX_CHARACTERS.matches(_HEX, text, _MIN_HEX_LENGTH):
        data = bytes.fromhex(re.sub(r"0x|[ :,-]", "", run[0]))
        decoded, encoding = legible_text(data, guess=False)
        # Columns of numbers also decode to printable characters, but not to words.
        if encoding and " " in decoded and sum(map(str.isalpha, decoded)) > 0.6 * len(decoded):
            yield *run.span(), Part(decoded, lambda redacted: redacted.encode().hex())


def _percent_document_edits(view: View) -> Iterator[Edit]:
    for uri in _PERCENT_URI.finditer(view.text) if "data:" in view.text.lower() else ():
        if document_kind(data := unquote_to_bytes(uri["data"])):
            label = (*uri.span("label"), _TEXT_LABEL)
            yield payload_edit(view, uri.span("data"), open_payload(data), quote_from_bytes, label)


def _from_percent(run: str) -> str:
    return unquote(run, errors="ignore") or run
