"""The objects of a PDF as PDFium saves it, for the strings and streams that it has no call for.

Its copy has one spelling for everything, whatever the original's, so patterns are enough here.
"""

import base64
import codecs
import re
import zlib
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from scout_guard.reading.documents.extraction import Unreadable
from scout_guard.reading.documents.limits import Budget, Limit
from scout_guard.reading.legible import legible_text

_OFFSET = re.compile(rb"(\d{10}) \d{5} n")
_NUMBER = re.compile(rb"(\d+) \d+ obj")
_REFERENCE = re.compile(rb"(?<!\d)(\d++) \d++ R")
_STRING = re.compile(
    rb"(?:/(\w++) ?)?(?:\(((?>[^()\\]++|\\.)*+)\)|(?<!<)<([\dA-Fa-f]++)>)|/([^\s/<>\[\]()]{24,}+)",
    re.DOTALL,
)
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_NAME_ESCAPE = re.compile(rb"#([\dA-Fa-f]{2})")
_FILTERS = re.compile(rb"/Filter ?(\[[^\[\]]*+\]|/\w++|\d)")
_PAGE_TREE = re.compile(rb"/Type/(?:Pages?|Catalog)\b")
_BINARY = re.compile(rb"[\0-\x08\x0e-\x17\x7f]")
_FILE_ID = re.compile(rb"/ID ?\[(?:<\w{32}>){2}\]")
_ARRAY = re.compile(rb"\s*+\[")
_MAX_REREADING = 16
_STREAM = b">>stream\r\n"


class Objects:
    def __init__(self, copy: bytes) -> None:
        table = copy.rfind(b"\nxref\r\n")
        offsets = sorted(int(offset) for offset in _OFFSET.findall(copy, table))
        self.heads: dict[int, bytes] = {}
        """By number, each object without its stream."""
        self._streams: dict[int, memoryview] = {}
        for start, end in pairwise([*offsets, table]):
            if header := _NUMBER.match(copy, start):
                number, stream = int(header[1]), copy.find(_STREAM, start, end)
                self.heads[number] = copy[header.end() : end if stream < 0 else stream]
                if stream >= 0:
                    last = copy.rfind(b"\r\nendstream", start, end)
                    self._streams[number] = memoryview(copy)[stream + len(_STREAM) : last]
        self.heads[0] = _FILE_ID.sub(b"", copy[table:].partition(b"trailer")[2])
        # Many objects that all point to one large one would take quadratic time.
        size = 2**20 + _MAX_REREADING * sum(map(len, self.heads.values()))
        self._followed = Limit(size, "bytes of links between its objects")

    def linked(self, number: int, key: bytes) -> list[int]:
        """What a key refers to, directly or through arrays."""
        pattern = rb"/%b(\[[^\[\]]*+\]|<<[^<>]*+>>| \d++ \d++ R)" % key
        values = b" ".join(re.findall(pattern, self._follow(number)))
        found = []
        for each in _references(values):
            is_array = _ARRAY.match(self.heads.get(each, b""))
            found += _references(self._follow(each)) if is_array else [each]
        return found

    def _follow(self, number: int) -> bytes:
        self._followed.spend(len(head := self.heads.get(number, b"")))
        return head

    @cached_property
    def pages(self) -> list[int]:
        """The pages' objects, in order."""
        pages, visited = [], set()
        waiting = [tree for root in self.linked(0, b"Root") for tree in self.linked(root, b"Pages")]
        while waiting:
            if (node := waiting.pop()) not in visited:
                visited.add(node)
                waiting += reversed(self.linked(node, b"Kids"))
                if b"/Kids" not in self.heads.get(node, b""):
                    pages.append(node)
        return pages

    def page_numbers(self) -> dict[int, int]:
        """For each object that belongs to a page, the first such page."""
        pages = {node: page for page, node in enumerate(self.pages, 1)}
        visited = set(pages)
        for node, page in list(pages.items()):
            waiting = _references(self.heads.get(node, b""))
            while waiting:
                head = self.heads.get(number := waiting.pop(), b"")
                if number not in visited and not _PAGE_TREE.search(head):
                    pages[number] = page
                    waiting += _references(head)
                visited.add(number)
        for number, head in self.heads.items():
            if b"/Pg " in head and (owners := self.linked(number, b"Pg")) and owners[0] in pages:
                pages[number] = pages[owners[0]]
        return pages

    def strings(self, number: int) -> Iterator[tuple[str, str]]:
        """Each string and long name in an object, with its key if it has one."""
        for key, literal, digits, name in _STRING.findall(self.heads[number]):
            if digits:
                value = bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
            elif name:
                value = _NAME_ESCAPE.sub(lambda code: bytes.fromhex(code[1].decode()), name)
            else:
                value = _ESCAPE.sub(lambda c: b"\n" if c[1] in b"nr" else c[1], literal)
            yield key.decode(), decoded(value)

    def stream(self, number: int, budget: Budget) -> bytes:
        """Decoded. Empty if the object has no stream."""
        if number not in self._streams:
            return b""
        data, head = bytes(self._streams[number]), self.heads[number]
        filters = re.findall(rb"\w+", named[1]) if (named := _FILTERS.search(head)) else []
        try:
            for name in filters:
                if name == b"FlateDecode" and b"/Predictor" not in head:
                    data = budget.inflate(data)
                elif name == b"ASCII85Decode":
                    data = base64.a85decode(data.partition(b"~")[0])
                elif name == b"ASCIIHexDecode":
                    data = bytes.fromhex(data.partition(b">")[0].decode())
                elif name != b"Crypt":
                    raise Unreadable("unsupported format")
        except (zlib.error, ValueError):
            raise Unreadable("damaged") from None
        return data


def _references(source: bytes) -> list[int]:
    return [int(number) for number in _REFERENCE.findall(source) if len(number) < 10]


def decoded(value: bytes) -> str:
    if value.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        return value.decode("utf-16", "replace")
    if _BINARY.search(value):  # A key, a signature or a palette, unless it is padded text.
        return legible_text(value, guess=False).text
    try:
        return value.decode("utf-8-sig")
    except UnicodeDecodeError:
        return value.decode("latin-1")
