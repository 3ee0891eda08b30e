"""DOCX, XLSX, PPTX and OpenDocument. Every part is read; its name only says where it belongs."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from xml.parsers import expat

from scout_guard.reading.documents.extraction import (
    Extraction,
    Gap,
    OpenEmbedded,
    PartName,
    Place,
    Unreadable,
)
from scout_guard.reading.documents.limits import Budget
from scout_guard.reading.documents.sheets import SharedStrings, SheetText
from scout_guard.reading.documents.wording import is_wording
from scout_guard.reading.documents.xml_text import Attributes, XmlText, attribute, local, parse
from scout_guard.reading.legible import legible_text

Members = Sequence[tuple[str, bytes]]

_KIND = "application/zip"
_XML_NAME = re.compile(r"\.(?:xml|rels|vml|rdf)$", re.IGNORECASE)
_SETTINGS_NAME = re.compile(r"^mimetype$|/printerSettings\d*\.bin$")
_LONGEST_SETTINGS = 100_000
_PARTS: tuple[tuple[str, PartName], ...] = (
    (r"comment", "comments"),
    (r"notesSlides/", "notes"),
    (r"(?:foot|end)notes", "footnotes"),
    (r"header\d*\.xml", "header"),
    (r"footer\d*\.xml", "footer"),
    (r"Layouts/|Masters/|glossary/|theme/|styles", "templates"),
    (r"charts/|diagrams/|drawings/", "drawings"),
    (r"document\d*\.xml$|sheets/[^/]*$|slides/[^/]*$|content\.xml$", "body"),
)
_SHARED_BY_PAGES = re.compile(r"Layouts/|Masters/|theme/|slides/|sheets/")
_TEMPLATE_PROMPT = re.compile(
    r"Click to edit (?:Master (?:sub)?(?:title|text) styles?|the \w{5,7} (?:text )?format)"
    r"|(?:Second|Third|Fourth|Fifth|Sixth|Seventh) (?:Outline L|l)evel|Click icon to add picture"
    r"|‹#›|[\d/.-]++"
)


def is_office(names: Sequence[str]) -> bool:
    return "[Content_Types].xml" in names or {"mimetype", "content.xml"} <= set(names)


def read_office(members: Members, budget: Budget, open_embedded: OpenEmbedded) -> Extraction:
    parts = dict(members)
    if b":encryption-data" in parts.get("META-INF/manifest.xml", b""):
        raise Unreadable("encrypted")
    places = _places(parts, budget)
    seen: set[str] = set()
    shared = SharedStrings(Place("metadata"), budget, seen)
    extraction, embedded = Extraction(), Extraction()
    for name, content in sorted(members, key=lambda member: _turn(member[0], places)):
        place = replace(places.get(_owner(name), Place()), part=_part(name), member=name)
        if "sharedstrings" in name.lower():
            reader: XmlText = shared
        elif place.sheet_number and place.part == "body":
            reader = SheetText(place, budget, seen, shared)
        else:
            reader = XmlText(place, budget, seen)
        if _XML_NAME.search(name) or (name in places and content.startswith(b"<?xml")):
            try:
                extraction.extend(reader.read(content))
                continue
            except Unreadable as error:
                # Excel leaves `<br>` open in these. They are read as plain text below.
                if not name.endswith(".vml"):
                    extraction.gaps.append(Gap(_KIND, error.cause, place))
        if _SETTINGS_NAME.search(name) and len(content) < _LONGEST_SETTINGS:
            lines = re.split(r"[<>\n]", legible_text(content, guess=False).text)
            extraction.add(replace(place, part="markup"), filter(is_wording, dict.fromkeys(lines)))
        else:
            embedded.extend(open_embedded(content, name))
    budget.characters.spend(sum(map(len, unused := shared.unused())))
    extraction.add(Place("markup"), unused)
    _drop_template_prompts(extraction)
    extraction.sections.sort(key=lambda section: _reading_order(section[0]))
    has_body = any(place.part == "body" for place, _ in extraction.sections)
    pictures = (gap.place.member or "" for gap in embedded.gaps if gap.kind.startswith("image/"))
    if not has_body and any("thumbnail" not in name.lower() for name in pictures):
        extraction.gaps.append(Gap(_KIND, "pictures only"))
    extraction.extend(embedded)
    return extraction


def _part(name: str) -> PartName:
    return next((part for pattern, part in _PARTS if re.search(pattern, name)), "metadata")


def _turn(name: str, places: dict[str, Place]) -> tuple[bool, tuple[int, int]]:
    """Sheets need the strings. Then the body goes first, as a repeated value is kept only once."""
    place = replace(places.get(name, Place()), part=_part(name))
    return "sharedstrings" not in name.lower(), _reading_order(place)


def _reading_order(place: Place) -> tuple[int, int]:
    is_extra = place.part != "body"
    number = place.page or place.sheet_number
    return (0, 2 * number + is_extra) if number else (1 + is_extra, place.part == "metadata")


def _drop_template_prompts(extraction: Extraction) -> None:
    """Each of a deck's layouts repeats the same few lines."""
    sections, extraction.sections = extraction.sections, []
    seen: set[str] = set()
    for place, text in sections:
        lines = text.split("\n")
        if place.part == "templates":
            lines = [
                each for each in lines if not (each in seen or _TEMPLATE_PROMPT.fullmatch(each))
            ]
            seen.update(lines)
        extraction.add(place, lines)


def _places(parts: dict[str, bytes], budget: Budget) -> dict[str, Place]:
    """The slide or sheet of each part that has one: its own, and its notes, charts and the like."""
    places: dict[str, Place] = {}
    for index, tag in (("ppt/presentation.xml", "sldId"), ("xl/workbook.xml", "sheet")):
        targets = _relationships(parts, index, budget)
        listed = _elements(parts.get(index), tag, budget)
        budget.pages.spend(len(listed))
        for number, attributes in enumerate(listed, 1):
            key = next((value for key, value in attributes.items() if key.endswith(" id")), "")
            name = attribute(attributes, "name")
            place = Place(sheet_number=number, sheet=name) if tag == "sheet" else Place(page=number)
            waiting = [targets[key]] if key in targets else []
            while waiting:
                if (part := waiting.pop()) not in places:
                    places[part] = place
                    linked = _relationships(parts, part, budget).values()
                    waiting += (each for each in linked if not _SHARED_BY_PAGES.search(each))
    return places


def _relationships(parts: dict[str, bytes], part: str, budget: Budget) -> dict[str, str]:
    folder, name = posixpath.split(part)
    links = _elements(parts.get(f"{folder}/_rels/{name}.rels"), "Relationship", budget)
    return {
        link.get("Id", ""): posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/")
        for link in links
        if "Target" in link
    }


def _owner(name: str) -> str:
    """A list of links belongs with the part that it is named after."""
    return name.replace("_rels/", "").removesuffix(".rels")


def _elements(data: bytes | None, tag: str, budget: Budget) -> list[Attributes]:
    found: list[Attributes] = []
    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = lambda name, its: found.append(its) if local(name) == tag else None
    with suppress(Unreadable):  # It is reported when the part's text is read.
        parse(data or b"", budget, parser)
    return found
