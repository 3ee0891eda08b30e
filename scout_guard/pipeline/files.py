"""Scanning a file: its text is extracted and scanned as one, and each finding gets its place."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

from scout_guard.errors import ConfigurationError, ScanFailed, ScoutGuardError
from scout_guard.reading import Unread, read, view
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
    # Outside the handler, so that the error itself is not attached: it may quote the text.
    raise ScanFailed(f"reading the file raised {cause}")


def place_findings(result: ScanResult, extraction: Extraction) -> FileScanResult:
    places = _Places(extraction)
    gaps = [
        FileUnread(0, 0, gap.kind, gap.cause is not None, place=gap.place, cause=gap.cause)
        for gap in dict.fromkeys(extraction.gaps)
    ]
    placed: dict[str, Any] = {
        "findings": tuple(map(places.finding, result.findings)),
        "unread": (*gaps, *map(places.unread, result.unread)),
    }
    return FileScanResult(
        **_fields(result) | placed, text=extraction.text, is_document=extraction.is_document
    )


class _Places:
    """The places in a file, and in the documents that are encoded in its text."""

    def __init__(self, extraction: Extraction) -> None:
        self._extraction, self._sections = extraction, _Sections(extraction.sections)

    def finding(self, finding: Finding) -> FileFinding:
        """In an attachment, it takes the place of the strongest finding there."""
        place, inner = self._sections.place_of(finding), finding
        path: view.Path = ()
        while inner.inner:
            path = (*path, (inner.start, inner.end))
            inner = max(inner.inner, key=lambda each: each.score)
            if attachment := self._attachments.get(path):
                place = attachment.within(place, attachment.sections.place_of(inner))
                break
        return FileFinding(**_fields(finding), place=place)

    def unread(self, part: Unread) -> FileUnread:
        place = self._sections.place_of(part)
        if part.is_document and (attachment := self._attachments.get(((part.start, part.end),))):
            for gap in attachment.gaps:
                if gap.cause and gap.kind == part.kind:
                    place = attachment.within(place, gap.place)
                    return FileUnread(**_fields(part), place=place, cause=gap.cause)
        return FileUnread(**_fields(part), place=place)

    @cached_property
    def _attachments(self) -> dict[view.Path, "_Attachment"]:
        parts = sorted(read(self._extraction.text).parts.items())
        documents = [(path, part.document) for path, part in parts if part.document]
        return {path: _Attachment(n, file) for n, (path, file) in enumerate(documents, 1)}


class _Attachment:
    def __init__(self, number: int, file: Extraction) -> None:
        self._number, self.gaps = number, file.gaps
        # A part's text is its document's, behind one space and without unsafe characters.
        self.sections = _Sections([(at, view.without_unsafe(own)) for at, own in file.sections], 1)

    def within(self, outer: Place, inner: Place) -> Place:
        return replace(inner, embedded=(*outer.embedded, self._number, *inner.embedded))


class _Sections:
    """Where each section lies in the text that joins them, which begins at `start`."""

    def __init__(self, sections: Sequence[tuple[Place, str]], start: int = 0) -> None:
        self._places = [place for place, _ in sections]
        lengths = (len(text) + len(SEPARATOR) for _, text in sections)
        self._borders = [*accumulate(lengths, initial=start)]

    def place_of(self, part: Finding | Unread) -> Place:
        """A cut can reach into the next section, so take the one that holds most of it."""
        borders = self._borders
        first = max(0, bisect_right(borders, part.start) - 1)
        index = max(
            range(first, min(bisect_left(borders, part.end), len(self._places))),
            key=lambda i: min(part.end, borders[i + 1]) - max(part.start, borders[i]),
            default=None,
        )
        return Place("raw bytes") if index is None else self._places[index]


def _fields(record: Finding | Unread | ScanResult) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record)}
