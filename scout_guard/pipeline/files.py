"""Scanning a file: its text is extracted and scanned as one, and each finding gets its place."""

import os
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, fields
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

from scout_guard.errors import ConfigurationError, ScanFailed, ScoutGuardError
from scout_guard.reading import Unread
from scout_guard.reading.documents import Extraction, Place
from scout_guard.reading.documents.extraction import SEPARATOR, Cause, PartName
from scout_guard.reading.documents.limits import MAX_FILE_BYTES
from scout_guard.reading.payloads import open_file
from scout_guard.results import Finding, ScanResult

FileSource = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
"""A string is always a path."""

_NAMES = ("sheet", "member")


@dataclass(frozen=True, slots=True, kw_only=True)
class FileFinding(Finding):
    """A finding in the text of a file, with its place there."""

    place: Place

    @property
    def page(self) -> int | None:
        """The page of a PDF or the slide, from 1."""
        return self.place.page

    @property
    def sheet(self) -> str | None:
        """The name of the sheet. It is the file's own text, so keep it from the model."""
        return self.place.sheet

    @property
    def part(self) -> PartName:
        """Such as "body", "comments", "notes" or "metadata"."""
        return self.place.part


@dataclass(frozen=True, slots=True, kw_only=True)
class FileUnread(Unread):
    """Something in a file that was not checked, with its place there."""

    place: Place
    cause: Cause | None = None
    """For a document, why it could not be read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FileScanResult(ScanResult):
    """The result of `Guard.scan_file`. `redacted` is `text` without the findings."""

    findings: tuple[FileFinding, ...]
    unread: tuple[FileUnread, ...]
    text: str = field(repr=False)
    """What was extracted, which the offsets index."""
    is_document: bool
    """False for a text file, whose `text` is the file itself."""

    @property
    def complete(self) -> bool:
        """False if a document was left unread. Not being flagged then does not mean clean."""
        return not any(part.is_document for part in self.unread)

    def to_dict(
        self, *, route: bool = False, redacted: bool = False, text: bool = False
    ) -> dict[str, Any]:
        """A form for JSON. The text, and the names of sheets and members, come only with `text`."""
        result = ScanResult.to_dict(self, route=route, redacted=redacted)
        for each in (*result["findings"], *result["unread"]):
            each |= {k: v for k, v in each.pop("place").items() if text or k not in _NAMES}
        if not text:
            del result["text"]
        return result | {"complete": self.complete}


def read_file(file: FileSource, max_characters: int) -> Extraction:
    name: object = getattr(file, "name", "")
    if isinstance(file, bytes | bytearray | memoryview):
        data = bytes(file)
    elif isinstance(file, str | os.PathLike):
        try:
            with Path(file).open("rb") as stream:
                data, name = stream.read(MAX_FILE_BYTES + 1), Path(file).name
        except (OSError, ValueError) as error:  # Without the path: it may be a text, by mistake.
            cause = getattr(error, "strerror", "it is no path")
            raise ConfigurationError(f"the file cannot be opened: {cause}") from None
    elif not hasattr(file, "read") or not isinstance(data := file.read(MAX_FILE_BYTES + 1), bytes):
        raise TypeError("scan_file takes a path, bytes or a file opened in binary mode")
    try:
        return open_file(data, name if isinstance(name, str) else "", max_characters)
    except ScoutGuardError:
        raise
    except Exception as error:
        cause = type(error).__name__
    raise ScanFailed(
        f"reading the file raised {cause}"
    )  # Without the cause: it may quote the text.


def place_findings(result: ScanResult, extraction: Extraction) -> FileScanResult:
    borders = [0, *accumulate(len(text) + len(SEPARATOR) for _, text in extraction.sections)]

    def place(part: Finding | Unread) -> Place:
        """A cut can reach into the next section, so take the one that holds most of it."""
        touched = range(bisect_right(borders, part.start) - 1, bisect_left(borders, part.end))
        index = max(
            touched,
            key=lambda i: min(part.end, borders[i + 1]) - max(part.start, borders[i]),
            default=touched.start,
        )
        return extraction.sections[index][0]

    gaps = [
        FileUnread(0, 0, gap.kind, gap.cause is not None, place=gap.place, cause=gap.cause)
        for gap in dict.fromkeys(extraction.gaps)
    ]
    placed: dict[str, Any] = {
        "findings": tuple(FileFinding(**_fields(f), place=place(f)) for f in result.findings),
        "unread": (*gaps, *(FileUnread(**_fields(u), place=place(u)) for u in result.unread)),
    }
    return FileScanResult(
        **_fields(result) | placed, text=extraction.text, is_document=extraction.is_document
    )


def _fields(record: Finding | Unread | ScanResult) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record)}
