"""MIME: encoded headers, transfer encodings and attachments.

Parts are found by their headers and not by walking a tree, which gives their offsets, and also
reads mail that is cut off, quoted in other mail, or one of many in a mailbox.
"""

import quopri
import re
from collections.abc import Iterator

from scout_guard.reading.encodings import base64_bytes, words_in_blob
from scout_guard.reading.files import decode_bytes, detect_encoding
from scout_guard.reading.view import BARRIER, Edit, View

_TRANSFER_ENCODING = re.compile(
    r"^content-transfer-encoding:[ \t]*+(base64|quoted-printable)", re.IGNORECASE | re.MULTILINE
)
_MEDIA_TYPE = re.compile(r"^content-type:\s*+([\w.+-]+/[\w.+-]+)", re.IGNORECASE | re.MULTILINE)
_BOUNDARY = re.compile(r'boundary=(?:"([^"\n]{1,200})"|([^\s;"]{1,200}))', re.IGNORECASE)
_BOUNDARY_LINE = re.compile(rf"^--([^\r\n]+)|{BARRIER}", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n\r?\n")
_BASE64_BODY = re.compile(
    r"\s*+((?:[A-Za-z0-9+/]{40,}+[ \t]*+\r?\n)*+"
    r"(?:[A-Za-z0-9+/]*+={0,2}(?=[ \t]*+(?:[\r\n\0]|\Z)))?)"
)
_QUOTED = re.compile(
    r"=[ \t]*\r?\n|=[0-7][0-9A-F]|=[89A-F][0-9A-F](?:(?:=\r?\n)?=[89A-F][0-9A-F])*+"
)
_ENCODED_WORD = re.compile(r"=\?[\w*-]{1,40}\?[bBqQ]\?[!->@-~]{1,2000}+\?=(?:\s++(?==\?))?")
_HEADER_REACH = 1000


def read_parts(view: View) -> bool:
    return "ncoding:" in view.text.lower() and view.apply(_part_edits(view))


def decode_headers(view: View) -> bool:
    return view.substitute(_ENCODED_WORD, _from_encoded_word)


def _part_edits(view: View) -> Iterator[Edit]:
    text, position = view.text, 0
    names = {quoted or bare for quoted, bare in _BOUNDARY.findall(text)}
    while header := _TRANSFER_ENCODING.search(text, position):
        blank = _BLANK_LINE.search(text, header.end())
        if not blank:
            return
        yield *header.span(), ""  # So that the part is decoded once.
        if header[1].lower() == "base64":
            body = _BASE64_BODY.match(text, blank.end())
            start, end = body.span(1) if body else (blank.end(), blank.end())
            if start < end:
                headers = text[max(position, header.start() - _HEADER_REACH) : blank.start()]
                yield start, end, _from_base64(view, start, end, headers)
        else:
            start, end = blank.end(), _part_end(text, blank.end(), names)
            yield from _quoted_printable_edits(text, start, end)
        position = end


def _part_end(text: str, start: int, names: set[str]) -> int:
    for line in _BOUNDARY_LINE.finditer(text, start):
        if line[1] is None or names & {line[1].rstrip(), line[1].rstrip().removesuffix("--")}:
            return line.start()
    return len(text)


def _from_base64(view: View, start: int, end: int, headers: str) -> str:
    blob = view.text[start:end]
    media_type = (_MEDIA_TYPE.findall(headers) or ["text/plain"])[-1].lower()
    text = decode_bytes(base64_bytes(blob))
    if text is None:
        view.mark_unread(start, end, media_type)
        text = words_in_blob(blob)
    return f"{text}\n"


def _quoted_printable_edits(text: str, start: int, end: int) -> Iterator[Edit]:
    # The declared charset is often wrong, and a hostile one would hide the text.
    encoding = detect_encoding(quopri.decodestring(text[start:end].encode())) or "utf-8"
    for escape in _QUOTED.finditer(text, start, end):
        yield *escape.span(), quopri.decodestring(escape[0].encode()).decode(encoding, "ignore")


def _from_encoded_word(word: str) -> str:
    _, _, scheme, payload, _ = word.split("?")
    if scheme in "qQ":
        data = quopri.decodestring(payload.encode(), header=True)
    elif re.fullmatch(r"[A-Za-z0-9+/]+=*", payload):
        data = base64_bytes(payload)
    else:
        return word
    return decode_bytes(data) or word
