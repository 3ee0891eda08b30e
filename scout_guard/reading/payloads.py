"""What there is to read in decoded bytes: an attachment, a `data:` URI or a run of base64."""

import mimetypes
import re
from typing import NamedTuple

from scout_guard.reading.legible import legible_text, text_in_binary

_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"PK\x03\x04": "application/zip",
    b"\x1f\x8b\x08": "application/gzip",
    b"\xd0\xcf\x11\xe0": "application/x-ole-storage",
}
_DOCUMENT_TYPE = re.compile(r"application/.*(?:pdf|word|excel|powerpoint|document|zip|ole-storage)")
_MEDIA_TYPE = re.compile(r"(?:image|audio|video|font)/(?!svg)")
# A kind is logged, so it must not be the text's own words.
_KINDS = frozenset((*mimetypes.types_map.values(), *_SIGNATURES.values(), "image/webp"))


class Payload(NamedTuple):
    text: str
    encoding: str | None = None
    """None if the bytes are more than this text, so that a cut must turn them into a text file."""
    unread: tuple[tuple[str, bool], ...] = ()
    """The kind of each thing that could not be read, and whether it is a document."""


def open_payload(
    data: bytes, media_type: str | None = None, charset: str | None = None, *, guess: bool = True
) -> Payload:
    """The declared type and the first bytes add to what is read, and never take away from it."""
    declared = (media_type or "").lower()
    kind = _sniff(data) or declared
    is_document = bool(_DOCUMENT_TYPE.match(kind))
    is_media = bool(_MEDIA_TYPE.match(declared))
    if is_document and _sniff(data):
        document = _read_document(data, kind)
        raw = legible_text(data, charset).text if declared.startswith("text/") else ""
        text = "\n".join(filter(None, [document.text, raw or text_in_binary(data, charset)]))
        return Payload(text, None, document.unread)
    text, encoding = legible_text(data, charset, guess=guess and not is_media)
    unread = ((kind if kind in _KINDS else "binary", is_document),)
    return Payload(text, encoding, unread if is_media or not encoding else ())


def _read_document(data: bytes, kind: str) -> Payload:
    return Payload("", None, ((kind, True),))


def _sniff(data: bytes) -> str | None:
    kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
    return kind or ("application/pdf" if b"%PDF-" in data[:1024] else None)
