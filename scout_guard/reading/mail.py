"""MIME: encoded headers, transfer encodings, charsets and attachments.

Parts are found by their headers and not by walking a tree, which gives their offsets, and also
reads mail that is cut off, quoted in other mail, or one of many in a mailbox.
"""

import base64
import binascii
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby

from scout_guard.reading.encodings import base64_bytes, payload_edit
from scout_guard.reading.legible import known_charset, legible_text
from scout_guard.reading.mime import Entity, boundaries_in, entities
from scout_guard.reading.payloads import open_payload
from scout_guard.reading.view import WALL, Edit, Part, Syntax, View

_BASE64_LINES = re.compile(r"\s*+((?>[A-Za-z0-9+/]++={0,2}+(?=[ \t]*+(?:[\r\n]|\Z))\s*+)*+)")
_PADDED = re.compile(r"[^=]*+=*+")
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/]+")
_QUOTED = re.compile(
    r"=[ \t]*+(?:\r\n?|\n)|=[0-7][0-9A-F]|=[89A-F][0-9A-F](?>(?:=\r?\n)?=[89A-F][0-9A-F])*+",
    re.IGNORECASE,
)
_QUOTED_LINE = re.compile(
    r"^(?!.*=\?)(?:.*[^=\r\n]=\r?\n|(?:[^=\n]*+=[0-9A-Fa-f]{2}){3}.*)", re.MULTILINE
)
_WORD = r"=\?([\w*-]{1,40})\?([bBqQ])\?([ ->@-~]{0,2000}+)\?="
_ENCODED_WORD = re.compile(_WORD)
_ENCODED_WORDS = re.compile(rf"{_WORD}(?>\s*+{_WORD})*+")
_UUENCODED = re.compile(r"^begin [0-7]+ .*\n((?>[ -`]++\r?\n)++)(?:end)?", re.MULTILINE)
_ASCII_SAMPLE = b"\x1b$)C\x1b$B!!\x1b(B +AGE- ~{!!~} \\u0061 text"
_DELIMITER = re.compile(r"\n--([^\r\n\0]++)")
_END_OF_CELL = ('"', "</", "]]>")
"""What follows a mail that is itself a value in CSV or XML."""
_DROPPED = Syntax("")


def read_parts(view: View) -> bool:
    if b"content-t" not in view.text.encode("ascii", "replace").lower():
        return False
    return view.apply(_part_edits(view)) or view.apply(_delimiter_edits(view.text))


def decode_headers(view: View) -> bool:
    return "=?" in view.text and view.apply(
        (*words.span(), Part(text, _to_encoded_word))
        for words in _ENCODED_WORDS.finditer(view.text)
        if (text := _from_encoded_words(words[0]))
    )


def _part_edits(view: View) -> Iterator[Edit]:
    quoted_until = None
    for entity in entities(view.text):
        edits = list(_body_edits(view, entity))
        if quoted_until is not None and (edits or entity.transfer_encoding == "quoted-printable"):
            yield from _stray_quoted_edits(view.text, quoted_until, entity.start)
            quoted_until = None
        if edits or entity.transfer_encoding == "quoted-printable":
            # Without these labels, the part is decoded only once.
            yield from ((start, end, _DROPPED) for start, end in entity.labels)
            yield from edits
        if entity.transfer_encoding == "quoted-printable":
            quoted_until = entity.body[1]
    if quoted_until is not None:
        yield from _stray_quoted_edits(view.text, quoted_until, len(view.text))


def _delimiter_edits(text: str) -> Iterator[Edit]:
    """Their name is read where it is declared."""
    if "\n--" in text and (boundaries := boundaries_in(text)):
        for line in _DELIMITER.finditer(text):
            if line[1].rstrip() in boundaries:
                yield line.start() + 1, line.end(), WALL


def _body_edits(view: View, entity: Entity) -> Iterator[Edit]:
    start, end = entity.body
    body, scheme = view.text[start:end], entity.transfer_encoding
    if not body.strip():
        return
    if scheme == "base64":
        yield from _base64_edits(view, entity)
    elif scheme == "quoted-printable":
        data = _from_quoted_printable(body)
        text, encoding = legible_text(data, entity.charset)
        if encoding and b"%PDF-" not in data[:1024] and _decodes_piecemeal(data, text, encoding):
            yield from _quoted_edits(view.text, start, end, encoding)
        else:
            yield _whole(view, entity, entity.body, data, _to_quoted_printable)
    elif scheme and (block := _UUENCODED.search(view.text, start, end)):
        yield _whole(view, entity, block.span(1), _from_uuencoded(block[1]), _to_uuencoded)
    elif entity.charset and body.isascii() and not _extends_ascii(entity.charset):
        yield _whole(view, entity, entity.body, body.encode(), lambda data: data.decode("latin-1"))
    elif kind := _raw_document_kind(body):
        view.mark_unread(start, end, kind, is_document=True)


def _raw_document_kind(body: str) -> str | None:
    """A file that was sent with no transfer encoding has lost bytes by the time it is a string."""
    if body.startswith("%PDF-") and "endstream" in body:
        return "application/pdf"
    return "application/zip" if body.startswith("PK\x03\x04") else None


def _whole(
    view: View, entity: Entity, span: tuple[int, int], data: bytes, encode: Callable[[bytes], str]
) -> Edit:
    payload = open_payload(data, entity.media_type, entity.charset)
    label = entity.type_span and (*entity.type_span, "text/plain; charset=utf-8")
    return payload_edit(view, span, payload, encode, label)


def _base64_edits(view: View, entity: Entity) -> Iterator[Edit]:
    text, (start, end) = view.text, entity.body
    lines = _BASE64_LINES.match(text, start, end)
    first, last = lines.span(1) if lines else (start, start)
    data = b"".join(map(base64_bytes, _PADDED.findall(text, first, last)))
    rest = text[last:end].strip()
    if rest and not rest.startswith(_END_OF_CELL):
        # Mail readers skip stray characters. But the rest may also be plain text, like a footer.
        lenient = base64_bytes(_NOT_BASE64.sub("", text[start:end]))
        more = open_payload(lenient[len(data) :], None, entity.charset, guess=False)
        if more.text or (" " not in rest and len(lenient) > 2 * len(data)):
            edit = _whole(view, entity, entity.body, lenient, _to_base64)
            if isinstance(part := edit[2], Part) and " " in rest:
                part.text += f"\n{rest}"
            yield edit
            return
    if data:
        yield _whole(
            view, entity, (first, first + len(text[first:last].rstrip())), data, _to_base64
        )


def _decodes_piecemeal(data: bytes, text: str, encoding: str) -> bool:
    """Whether each escape can be decoded where it stands, so that a cut changes nothing else."""
    if encoding == "utf-8":
        return text == data.decode("utf-8-sig", "replace")
    return len(text) == len(data) and _extends_ascii(encoding)


def _extends_ascii(encoding: str) -> bool:
    return _ASCII_SAMPLE.decode(encoding, "replace") == _ASCII_SAMPLE.decode()


def _quoted_edits(text: str, start: int, end: int, encoding: str) -> Iterator[Edit]:
    for escape in _QUOTED.finditer(text, start, end):
        yield *escape.span(), _from_quoted_printable(escape[0]).decode(encoding, "ignore")


def _stray_quoted_edits(text: str, start: int, end: int) -> Iterator[Edit]:
    """Readers differ on where a part ends, so lines after it that look encoded are decoded too."""
    for line in _QUOTED_LINE.finditer(text, start, end):
        yield from _quoted_edits(text, *line.span(), "utf-8")


def _from_quoted_printable(text: str) -> bytes:
    return binascii.a2b_qp(text.encode())


def _to_quoted_printable(data: bytes) -> str:
    return binascii.b2a_qp(data).decode()


def _to_base64(data: bytes) -> str:
    return base64.encodebytes(data).decode().rstrip()


def _from_uuencoded(lines: str) -> bytes:
    data = bytearray()
    for line in lines.splitlines():
        with suppress(binascii.Error):
            data += binascii.a2b_uu(line[: ((ord(line[0]) - 32 & 63) * 4 + 5) // 3])
    return bytes(data)


def _to_uuencoded(data: bytes) -> str:
    lines = (binascii.b2a_uu(data[start : start + 45]) for start in range(0, len(data), 45))
    return b"".join(lines).decode()


def _from_encoded_words(words: str) -> str:
    """Neighbours in one charset are decoded together, since they may share a character."""
    pieces = []
    for charset, group in groupby(_ENCODED_WORD.findall(words), lambda word: word[0].lower()):
        _, schemes, payloads = zip(*group, strict=True)
        data = b"".join(map(_word_bytes, schemes, payloads))
        text, encoding = legible_text(data, known_charset(charset.partition("*")[0]))
        pieces.append(text if encoding else f"{text} {''.join(payloads)}")
    return " ".join("".join(pieces).splitlines())


def _word_bytes(scheme: str, payload: str) -> bytes:
    if scheme in "qQ":
        return binascii.a2b_qp(payload, header=True)
    decoded = base64_bytes(_NOT_BASE64.sub("", payload))
    # Plain words that only claim to be base64 are kept.
    return decoded + b" " + payload.encode() if _NOT_BASE64.search(payload.rstrip("=")) else decoded


def _to_encoded_word(text: str) -> str:
    chunks = (text[start : start + 15].encode() for start in range(0, len(text), 15))
    return " ".join(f"=?utf-8?b?{base64.b64encode(chunk).decode()}?=" for chunk in chunks)
