"""What there is to read in decoded bytes: an attachment, a `data:` URI or a run of base64."""

import mimetypes
import re
from pathlib import PurePath
from typing import NamedTuple

from scout_guard.reading.documents import Budget, Extraction, Gap, Place, document_kind, extract
from scout_guard.reading.documents.limits import MAX_CHARACTERS
from scout_guard.reading.legible import legible_text

_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"\0\x05\x16\x07": "application/applefile",  # macOS adds one to each file, under its name.
}
_TYPES_BY_SUFFIX = mimetypes.types_map | {
    **dict.fromkeys((".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp"), "application/zip"),
    ".webp": "image/webp",
}
_DOCUMENT_TYPE = re.compile(r"application/.*(?:pdf|word|excel|powerpoint|document|zip|ole-storage)")
_MEDIA_TYPE = re.compile(r"(?:image|audio|video|font)/(?!svg)")
# A kind is logged, so it must not be the text's own words.
_KINDS = frozenset(_TYPES_BY_SUFFIX.values())
_LOCK_FILE_BYTES = 256


class Payload(NamedTuple):
    text: str
    encoding: str | None = None
    """None if the bytes are more than this text, so that a cut must turn them into a text file."""
    unread: tuple[tuple[str, bool], ...] = ()
    """The kind of each thing that could not be read, and whether it is a document."""
    document: Extraction | None = None
    """The sections of the text, if it was extracted from a document."""


def open_payload(
    data: bytes, media_type: str | None = None, charset: str | None = None, *, guess: bool = True
) -> Payload:
    """The declared type and the first bytes add to what is read, and never take away from it."""
    declared = (media_type or "").lower()
    if not document_kind(data):
        return _open_plain(data, declared, charset, guess=guess)
    document = open_file(data)
    if charset or declared.startswith("text/"):
        document.add(Place("raw bytes"), [legible_text(data, charset).text])
    unread = dict.fromkeys((gap.kind, gap.cause is not None) for gap in document.gaps)
    return Payload(document.text, None, tuple(unread), document)


def open_file(data: bytes, name: str = "", max_characters: int = MAX_CHARACTERS) -> Extraction:
    """The text of a file, section by section. Its name only helps to say what was not read."""
    return extract(data, name, _read_plain_file, Budget(len(data), max_characters))


def _read_plain_file(data: bytes, name: str) -> Extraction:
    declared = _sniff(data) or _TYPES_BY_SUFFIX.get(PurePath(name).suffix.lower(), "")
    if PurePath(name).name.startswith("~$") and len(data) <= _LOCK_FILE_BYTES:
        declared = ""  # Office keeps one beside each open document, to say who has it open.
    if _MEDIA_TYPE.match(declared) and b"\0" not in data:
        declared = ""  # It is only named or begun like a picture, and may be text in any encoding.
    text, encoding, unread, _ = _open_plain(data, declared, None, guess=True)
    gaps = [Gap(kind, "damaged" if is_document else None) for kind, is_document in unread]
    return Extraction([(Place(), text)] if text else [], [] if encoding else gaps)


def _open_plain(data: bytes, declared: str, charset: str | None, *, guess: bool) -> Payload:
    kind = _sniff(data) or declared
    is_media = bool(_MEDIA_TYPE.match(declared))
    text, encoding = legible_text(data, charset, guess=guess and not is_media)
    unread = ((kind if kind in _KINDS else "binary", bool(_DOCUMENT_TYPE.match(kind))),)
    return Payload(text, encoding, unread if is_media or not encoding else ())


def _sniff(data: bytes) -> str | None:
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
