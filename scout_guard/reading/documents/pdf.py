"""PDF: each page's text, then every string in the file, its metadata and its embedded files."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from scout_guard.reading.documents.extraction import (
    Extraction,
    Gap,
    OpenEmbedded,
    PartName,
    Place,
    Unreadable,
)
from scout_guard.reading.documents.limits import Budget
from scout_guard.reading.documents.pdf_objects import Objects, decoded
from scout_guard.reading.documents.pdfium import open_pdf
from scout_guard.reading.documents.wording import has_letters, is_wording
from scout_guard.reading.documents.xml_text import XmlText

_KIND = "application/pdf"
_DEFLATED = re.compile(rb"stream\r?\n(?=[\x08\x18\x28\x38\x48\x58\x68\x78])")
_DICTIONARY_REACH = 1000
_TYPED_KEYS = frozenset(
    "Title Author Subject Keywords Contents RC Subj V DV TU Alt ActualText URI JS Desc UF".split()
)
_TEXT_STREAMS: dict[bytes, PartName] = {
    b"Metadata": "metadata",
    b"XFA": "form fields",
    b"V": "form fields",
    b"RC": "annotations",
    b"JS": "markup",
}
_LINE_END_HYPHEN = "\ufffe"


def read_pdf(data: bytes, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    _refuse_bombs(data, budget)
    pages, copy = open_pdf(data, budget)
    objects = Objects(copy)
    page_of = objects.page_numbers()
    strings = _strings(objects, page_of, budget)
    said = "".join("".join(value.split()) for values in strings.values() for value in values)
    extraction = Extraction()
    for number, page in enumerate(pages, 1):
        place = Place(page=number)
        if not page or (page["is_blank"] and _is_garbled(objects, number, budget)):
            extraction.gaps.append(Gap(_KIND, "damaged", place))
            continue
        lines = _lines(page["text"])
        unseen, drawn = (_new_lines(page[key], lines) for key in ("unseen", "drawn"))
        budget.characters.spend(sum(map(len, unseen + drawn)))
        extraction.add(place, lines + unseen)
        drawn = [line for line in drawn if "".join(line.split()) not in said]
        extraction.add(replace(place, part="annotations"), drawn)
        if page["has_picture"] or not (page["is_blank"] or page["text"].strip()):
            extraction.gaps.append(Gap("image", None, place))
    has_pictures = any(gap.cause is None for gap in extraction.gaps)
    if has_pictures and not any(has_letters(text) for _, text in extraction.sections):
        extraction.gaps.append(Gap(_KIND, "pictures only"))
    for place, values in strings.items():
        extraction.add(place, values)
    for number, part, name in _streams(objects):
        place = Place(part or "body", page_of.get(number))
        try:
            content = objects.stream(number, budget)
        except Unreadable as error:
            extraction.gaps.append(Gap(_KIND, error.cause, place))
        else:
            extraction.extend(
                _read_stream(content, place, budget) if part else open_embedded(content, name)
            )
    return extraction


def _refuse_bombs(data: bytes, budget: Budget) -> None:
    """Quicker than the worker's own limits on memory and time. Pictures are never unpacked."""
    view = memoryview(data)
    starts = [stream.end() for stream in _DEFLATED.finditer(data)]
    for start, end in zip(starts, [*starts[1:], len(data)], strict=False):
        if b"/Image" not in data[max(0, start - _DICTIONARY_REACH) : start].rpartition(b"obj")[2]:
            with suppress(zlib.error):
                budget.inflate(view[start:end])


def _is_garbled(objects: Objects, page: int, budget: Budget) -> bool:
    """PDFium shows a page whose content it cannot unpack as a blank one."""
    try:
        for node in objects.pages[page - 1 : page]:
            for number in objects.linked(node, b"Contents"):
                objects.stream(number, budget)
    except Unreadable as error:
        return error.cause == "damaged"
    return False


def _lines(text: str) -> list[str]:
    return text.replace(_LINE_END_HYPHEN, "").splitlines()


def _new_lines(text: str, known: list[str]) -> list[str]:
    old = set(known)
    return [line for line in _lines(text) if line not in old]


def _strings(objects: Objects, page_of: dict[int, int], budget: Budget) -> dict[Place, list[str]]:
    found: defaultdict[Place, list[str]] = defaultdict(list)
    seen = set()
    for number, head in objects.heads.items():
        for key, value in objects.strings(number):
            is_read = has_letters if key in _TYPED_KEYS else is_wording
            place = Place(_part(key, head), page_of.get(number))
            if (place, value) not in seen and is_read(value):
                seen.add((place, value))
                budget.characters.spend(len(value))
                found[place].append(value)
    return found


def _part(key: str, head: bytes) -> PartName:
    if key in ("Alt", "ActualText"):
        return "alt text"
    if key == "URI":
        return "links"
    if b"/FT/" in head or b"/Subtype/Widget" in head:
        return "form fields"
    return "annotations" if b"/Rect" in head else "metadata"


def _streams(objects: Objects) -> Iterator[tuple[int, PartName | None, str]]:
    """Each stream of text with its part, and each embedded file with its name."""
    found: dict[int, tuple[PartName | None, str]] = {}
    for number, head in objects.heads.items():
        for key, part in _TEXT_STREAMS.items():
            if b"/" + key in head:
                found |= dict.fromkeys(objects.linked(number, key), (part, ""))
        if b"/EF" in head:
            names = dict(objects.strings(number))
            holders = objects.linked(number, b"EF")
            files = [file for each in holders for file in objects.linked(each, b"U?F") or [each]]
            found |= dict.fromkeys(files, (None, names.get("UF") or names.get("F", "")))
    return ((number, *what) for number, what in found.items())


def _read_stream(content: bytes, place: Place, budget: Budget) -> Extraction:
    """Metadata and forms are XML; scripts and long values are text."""
    with suppress(Unreadable):
        return XmlText(place, budget, set()).read(content.strip(b"\0\r\n "))
    extraction = Extraction()
    budget.characters.spend(len(content))
    extraction.add(place, [decoded(content)])
    return extraction
