"""An XLSX sheet as lines of tab-separated cells. Its strings are kept in a part of their own."""

import re

from scout_guard.reading.documents.extraction import Place
from scout_guard.reading.documents.limits import Budget
from scout_guard.reading.documents.xml_text import MAX_EMPTY_CELLS, Attributes, XmlText, local

_COLUMN = re.compile(r"[A-Z]{1,3}")
_ESCAPE = re.compile(r"_x(?![dD][89a-fA-F])([0-9a-fA-F]{4})_")


class SharedStrings(XmlText):
    """Sets each string aside. The rest of the part is read like any other."""

    def __init__(self, place: Place, budget: Budget, seen: set[str]) -> None:
        super().__init__(place, budget, seen)
        self.strings: list[str] = []
        self.used: set[int] = set()

    def end(self, name: str) -> None:
        if local(name) == "si":
            self.strings.append(_unescaped("".join(self._paragraphs[-1].pop("", ()))))
        super().end(name)

    def take(self, index: str) -> str:
        """The string with an index. What is no index is text itself."""
        try:
            text = self.strings[number := int(index)]
        except (ValueError, IndexError):
            return index
        self.used.add(number)
        return text

    def unused(self) -> list[str]:
        return [text for number, text in enumerate(self.strings) if number not in self.used]


class SheetText(XmlText):
    def __init__(self, place: Place, budget: Budget, seen: set[str], shared: SharedStrings) -> None:
        super().__init__(place, budget, seen)
        self._shared = shared
        self._row: list[str] = []
        self._cell: list[str] | None = None
        self._formula: list[str] = []
        self._is_shared = False

    def start(self, name: str, attributes: Attributes) -> None:
        super().start(name, attributes)
        if self._open[-1][0] == "c" and self._cell is None:
            self._cell, self._is_shared = [], attributes.get("t") == "s"
            self._row += [""] * min(_column(attributes) - len(self._row), MAX_EMPTY_CELLS)

    def text(self, text: str) -> None:
        tag = self._open[-1][0]
        if self._cell is not None and tag in ("v", "t"):
            self._cell.append(text)
        elif tag == "f":
            self._formula.append(text)
        else:
            super().text(text)

    def end(self, name: str) -> None:
        tag = self._open[-1][0]
        if tag == "c" and self._cell is not None:
            value = "".join(self._cell)
            self._row.append(self._shared.take(value) if self._is_shared else _unescaped(value))
            self._cell = None
        elif tag == "f":
            formula, self._formula = "".join(self._formula), []
            if '"' in formula:
                self._add_once(formula, "formulas")
            else:
                self._markup(formula)
        elif self._row and (tag == "row" or len(self._open) == 2):
            self._budget.characters.check(sum(map(len, self._row)))
            self.add_line("\t".join(self._row).rstrip("\t"))
            self._row = []
        super().end(name)


def _column(attributes: Attributes) -> int:
    """From 0."""
    number = 0
    for letter in letters[0] if (letters := _COLUMN.match(attributes.get("r", ""))) else "":
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "_x" in text else text
