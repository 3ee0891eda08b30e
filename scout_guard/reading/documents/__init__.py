"""The text in documents and archives. Each format's reader is imported when it is first needed."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from scout_guard.errors import InputTooLarge
from scout_guard.reading.documents.extraction import (
    Extraction,
    Gap,
    OpenEmbedded,
    Place,
    Unreadable,
)
from scout_guard.reading.documents.limits import MAX_NESTING, Budget
from scout_guard.reading.documents.raw import text_outside

__all__ = ["Budget", "Extraction", "Gap", "Place", "document_kind", "extract"]

ReadPlain = Callable[[bytes, str], Extraction]
"""Reads bytes that are no document, given the file's name."""

_SIGNATURES = {
    b"PK\x03\x04": "application/zip",
    b"\x1f\x8b\x08": "application/gzip",
    b"\xd0\xcf\x11\xe0": "application/x-ole-storage",
    b"%PDF-": "application/pdf",
}
_PDF_OBJECT = re.compile(rb"\d\s++obj\b")
_TAR_MARK_AT = 257
_ZIP_END_REACH = 66_000


def document_kind(data: bytes) -> str | None:
    """The media type. Programs open a PDF or a ZIP that has other bytes in front of it."""
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            return kind
    if data.startswith((b"ustar\0", b"ustar  \0"), _TAR_MARK_AT):
        return "application/x-tar"
    if b"%PDF-" in data[:1029] and _PDF_OBJECT.search(data):
        return "application/pdf"
    if b"PK\x05\x06\0\0\0\0" in data[-_ZIP_END_REACH:] and b"PK\x01\x02" in data:
        return "application/zip"
    return None


def extract(
    data: bytes, name: str, read_plain: ReadPlain, budget: Budget, depth: int = 0
) -> Extraction:
    """All the text in a file, whatever it is. Raises `InputTooLarge` past a limit."""
    if not (kind := document_kind(data)):
        extraction = read_plain(data, name)
        budget.characters.spend(len(extraction.text))
        return extraction
    if depth >= MAX_NESTING:
        raise InputTooLarge(f"the file has files nested more than {MAX_NESTING} deep")
    numbers = count(1)

    def open_embedded(content: bytes, member: str) -> Extraction:
        inner = extract(content, member, read_plain, budget, depth + 1)
        return _embedded(inner, next(numbers), member)

    try:
        extraction = _reader(kind)(data, budget, open_embedded)
    except Unreadable as error:
        extraction = Extraction(gaps=[Gap(kind, error.cause)])
    outside = text_outside(data, extraction)
    budget.characters.spend(sum(map(len, outside)))
    extraction.add(Place("raw bytes"), outside)
    extraction.is_document = True
    return extraction


def _reader(kind: str) -> Callable[[bytes, Budget, OpenEmbedded], Extraction]:
    if kind == "application/pdf":
        from scout_guard.reading.documents.pdf import read_pdf

        return read_pdf
    if kind == "application/x-ole-storage":
        from scout_guard.reading.documents.ole import read_ole

        return read_ole
    from scout_guard.reading.documents import archives

    readers = {"application/zip": archives.read_zip, "application/gzip": archives.read_gzip}
    return readers.get(kind, archives.read_tar)


def _embedded(inner: Extraction, number: int, name: str) -> Extraction:
    def moved(place: Place) -> Place:
        member = "/".join(filter(None, [name, place.member])) or None
        return replace(place, embedded=(number, *place.embedded), member=member)

    return Extraction(
        [(moved(place), text) for place, text in inner.sections],
        [gap._replace(place=moved(gap.place)) for gap in inner.gaps],
    )
