"""What the command has to say about one file, whatever the format of its output."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from scout_guard.inputs import Channel
from scout_guard.pipeline.files import FileFinding, FileScanResult
from scout_guard.reading import read, view
from scout_guard.reading.windows import sentences
from scout_guard.results import Finding

CLEAN, FLAGGED, UNCHECKED = 0, 1, 2
"""Exit statuses."""

_LINE_BREAK = re.compile(r"\r\n?|\n")
_DIGEST_LENGTH = 20


class Position(NamedTuple):
    line: int
    column: int


@dataclass(frozen=True, slots=True)
class Sighting:
    """A finding as a person would look it up. A document's positions are in its extracted text."""

    finding: FileFinding
    start: Position
    end: Position
    text: str = field(repr=False)
    """What was found; decoded, if it is in an encoded part."""

    @property
    def digests(self) -> list[str]:
        """One for each sentence, so that they outlast a move, a new wrapping or another cut."""
        spans = sentences(flat := " ".join(self.text.split())) or [(0, 0)]
        encoded = (flat[start:end].strip().encode(errors="replace") for start, end in spans)
        return [hashlib.sha256(each).hexdigest()[:_DIGEST_LENGTH] for each in encoded]


@dataclass(frozen=True, slots=True)
class FileReport:
    path: Path
    channel: Channel
    result: FileScanResult | None = None
    error: str | None = None
    """Why the file, or a document in it, was not checked."""
    sightings: tuple[Sighting, ...] = ()
    accepted: tuple[Sighting, ...] = ()
    """Findings that the baseline lists. They are not among `sightings`."""

    @property
    def status(self) -> int:
        return FLAGGED if self.sightings else UNCHECKED if self.error else CLEAN

    def to_dict(self, *, route: bool, redacted: bool) -> dict[str, Any]:
        record: dict[str, Any] = {"path": str(self.path)}
        if self.result:
            record |= self.result.to_dict(route=route, redacted=redacted)
            plain = dict(zip(self.result.findings, record["findings"], strict=True))
            record |= {"channel": self.channel, "flagged": bool(self.sightings)}
            for key, group in (("findings", self.sightings), ("accepted", self.accepted)):
                record[key] = [plain[each.finding] | each.start._asdict() for each in group]
        return record | ({"error": self.error} if self.error else {})


def report_on(path: Path, channel: Channel, result: FileScanResult) -> FileReport:
    problems = dict.fromkeys(
        (f"{part.place}: " if str(part.place) != "body" else "") + (part.cause or part.kind)
        for part in result.unread
        if part.is_document
    )
    error = f"a document could not be read ({'; '.join(problems)})" if problems else None
    return FileReport(path, channel, result, error, tuple(_sightings(result)))


def _sightings(result: FileScanResult) -> Iterator[Sighting]:
    if not result.findings:
        return
    starts = [0, *(each.end() for each in _LINE_BREAK.finditer(result.text))]
    parts = read(result.text).parts if any(each.inner for each in result.findings) else {}

    def position(offset: int) -> Position:
        line = bisect_right(starts, offset)
        return Position(line, offset - starts[line - 1] + 1)

    def found(finding: Finding, text: str, path: view.Path) -> str:
        part = parts.get((*path, (finding.start, finding.end))) if finding.inner else None
        if not part:
            return text[finding.start : finding.end]
        return " ".join(found(inner, part.text, part.path) for inner in finding.inner)

    for each in result.findings:
        yield Sighting(each, position(each.start), position(each.end), found(each, result.text, ()))
