"""The text of any XML part: paragraphs with their runs joined, tables, and wording in markup."""

from collections import defaultdict
from dataclasses import replace
from xml.parsers import expat

from scout_guard.errors import InputTooLarge
from scout_guard.reading.documents.extraction import Extraction, PartName, Place, Unreadable
from scout_guard.reading.documents.limits import MAX_XML_DEPTH, Budget
from scout_guard.reading.documents.wording import has_letters, is_wording

_ODF_TEXT = "urn:oasis:names:tc:opendocument:xmlns:text:1.0"
_PARAGRAPHS = frozenset(("p", "h", "si", "is", "text"))
_CELLS = frozenset(("tc", "table-cell", "covered-table-cell"))
_ROWS = frozenset(("tr", "table-row"))
_SPACES = {"s": " ", "tab": "\t", "br": "\n", "cr": "\n", "line-break": "\n", "noBreakHyphen": "-"}
_INNER_PARTS: dict[str, PartName] = {
    "annotation": "comments",
    "notes": "notes",
    "note-body": "footnotes",
    "header": "header",
    "footer": "footer",
    "desc": "alt text",
}
_TYPED_ATTRIBUTES: dict[str, PartName] = {
    **dict.fromkeys(("descr", "alt", "title", "tooltip", "altText"), "alt text"),
    **dict.fromkeys(("prompt", "error", "current-value", "displayText"), "form fields"),
    "author": "metadata",
}
_PROSE_PARTS = ("body", "comments", "notes", "footnotes")
MAX_EMPTY_CELLS = 64
_MAX_SETTINGS = 10_000
_RUNS = ""

Attributes = dict[str, str]


def parse(data: bytes, budget: Budget, parser: expat.XMLParserType) -> None:
    budget.tags.spend(data.count(b"<"))
    parser.buffer_text = True
    parser.EntityDeclHandler = _refuse_entity
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError, ValueError):  # The last two are for odd encodings.
        raise Unreadable("damaged") from None


def local(name: str) -> str:
    return name.rpartition(" ")[2]


def _refuse_entity(*_: object) -> None:
    """No office program declares one, and they are how XML is made to explode."""
    raise Unreadable("damaged")


class XmlText:
    """Reads one part. It knows a few element names, only to lay the text out and to place it."""

    def __init__(self, place: Place, budget: Budget, seen: set[str]) -> None:
        """`seen` holds the document's markup values, so that each is looked at once."""
        self._budget, self._seen = budget, seen
        self._lines: defaultdict[Place, list[str]] = defaultdict(list)
        self._open: list[tuple[str, str, Place]] = [("", "", place)]
        """Each open element's local name, the strand that its text joins, and its place."""
        self._paragraphs: list[defaultdict[str, list[str]]] = []
        """Runs, deleted runs and field codes alternate in a paragraph, so each has a strand."""
        self._loose: list[str] = []
        self._rows: list[list[str]] = []
        self._cells: list[tuple[int, int]] = []
        self._names: dict[str, tuple[str, str]] = {}
        self._settings: set[str] = set()
        """Values that are known not to be wording."""
        self._count = 0

    def read(self, data: bytes) -> Extraction:
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self.start
        parser.EndElementHandler = self.end
        parser.CharacterDataHandler = self.text
        parser.CommentHandler = self._markup
        parser.ProcessingInstructionHandler = lambda *words: self._markup(" ".join(words))
        parser.StartNamespaceDeclHandler = lambda _, uri: self._markup(uri or "")
        parse(data, self._budget, parser)
        extraction = Extraction()
        for place, lines in sorted(self._lines.items(), key=lambda item: _order(item[0])):
            extraction.add(place, lines)
        return extraction

    def start(self, name: str, attributes: Attributes) -> None:
        if self._loose:
            self._end_loose_text()
        if len(self._open) > MAX_XML_DEPTH:
            raise InputTooLarge(f"the file has XML nested more than {MAX_XML_DEPTH} deep")
        tag, strand = self._names.get(name) or self._learn(name)
        self._open.append((tag, strand, self._place_of(tag, attributes)))
        for key, value in attributes.items():
            if len(value) > 3 and value not in self._seen:
                self._attribute(local(key), value, attributes)
        if tag in _PARAGRAPHS:
            self._paragraphs.append(defaultdict(list))
        elif tag in _SPACES and self._paragraphs and self._open[-2][0] not in ("tabs", "tabLst"):
            self._paragraphs[-1][_RUNS].append(_SPACES[tag])
        elif tag in _ROWS:
            self._rows.append([])
        elif tag in _CELLS:
            repeats = attribute(attributes, "number-columns-repeated")
            width = min(int(repeats), MAX_EMPTY_CELLS) if repeats.isdecimal() else 1
            self._cells.append((len(self._lines[self._open[-1][2]]), width))

    def text(self, text: str) -> None:
        (self._paragraphs[-1][self._open[-1][1]] if self._paragraphs else self._loose).append(text)

    def end(self, _: str) -> None:
        if self._loose:
            self._end_loose_text()
        tag, _, place = self._open[-1]
        if tag in _PARAGRAPHS:
            for strand, pieces in self._paragraphs.pop().items():
                if strand == _RUNS:
                    self.add_line("".join(pieces))
                else:
                    self._add_once("".join(pieces), "links" if strand == "instrText" else None)
        elif tag in _CELLS:
            first, width = self._cells.pop()
            if self._rows:
                lines = self._lines[place]
                self._rows[-1] += [" ".join(lines[first:]), *[""] * (width - 1)]
                del lines[first:]
        elif tag in _ROWS and (row := "\t".join(self._rows.pop()).rstrip("\t")):
            self._budget.characters.spend(row.count("\t"))
            self._lines[place].append(row)
        self._open.pop()

    def add_line(self, line: str, part: PartName | None = None) -> None:
        """Add to the innermost open element's place."""
        place = self._open[-1][2]
        if line.strip():
            self._budget.characters.spend(len(line))
            self._lines[replace(place, part=part) if part else place].append(line)

    def _add_once(self, value: str, part: PartName | None = None) -> None:
        if value not in self._seen and has_letters(value):
            self.add_line(value.strip(), part)
        self._seen.add(value)

    def _markup(self, value: str) -> None:
        if value not in self._settings:
            if is_wording(value):
                self._add_once(value, "markup")
            elif len(self._settings) < _MAX_SETTINGS:
                self._settings.add(value)

    def _attribute(self, key: str, value: str, attributes: Attributes) -> None:
        is_link = key == "href" and ":" in value
        if is_link or (key == "Target" and attributes.get("TargetMode") == "External"):
            self._add_once(value, "links")
        elif key in _TYPED_ATTRIBUTES:
            self._add_once(value, _TYPED_ATTRIBUTES[key])
        elif key == "name" and self._open[-1][0] in ("sheet", "table"):
            self._add_once(value, "metadata")
        else:
            self._markup(value)

    def _end_loose_text(self) -> None:
        text = "".join(self._loose)
        self._loose.clear()
        if self._open[-1][2].part in _PROSE_PARTS or self._open[-1][0] == "v":
            self.add_line(text.strip())
        else:
            self._add_once(text)

    def _learn(self, name: str) -> tuple[str, str]:
        tag = local(name)
        self._markup(tag)
        is_run = tag in ("t", "text") or name.startswith(_ODF_TEXT)
        self._names[name] = tag, _RUNS if is_run else tag
        return self._names[name]

    def _place_of(self, tag: str, attributes: Attributes) -> Place:
        """OpenDocument keeps all sheets, slides and comments in one part."""
        parent, _, place = self._open[-1]
        if tag in _INNER_PARTS:
            return replace(place, part=_INNER_PARTS[tag])
        if tag == "page" and parent in ("presentation", "drawing"):
            self._count += 1
            return replace(place, page=self._count)
        if tag == "table" and parent == "spreadsheet":
            self._count += 1
            return replace(place, sheet_number=self._count, sheet=attribute(attributes, "name"))
        return place


def attribute(attributes: Attributes, name: str) -> str:
    return next((value for key, value in attributes.items() if local(key) == name), "")


def _order(place: Place) -> tuple[int, bool]:
    return place.page or place.sheet_number or 0, place.part != "body"
