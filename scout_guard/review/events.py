"""Reads audit logs."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from scout_guard.enforcement.audit.entries import Entry, LoggedFinding
from scout_guard.errors import ConfigurationError
from scout_guard.reading.files import decode_bytes


@dataclass(frozen=True, slots=True)
class Event:
    """One finding, or an entry that has none, such as a refused call."""

    entry: Entry
    finding: LoggedFinding | None
    time: datetime
    """In UTC."""

    @property
    def reason(self) -> str:
        return (self.finding or self.entry).reason

    @property
    def source(self) -> str:
        return str(self.entry.source)

    @property
    def excerpt(self) -> str | None:
        return self.finding.excerpt if self.finding else None


@dataclass
class Log:
    events: list[Event] = field(default_factory=list)
    """The oldest first."""
    damaged: list[str] = field(default_factory=list)
    """The file and number of each line that was skipped."""
    lost: int = 0
    """How many entries their writers could not write."""


def read_logs(files: Iterable[Path]) -> Log:
    """A damaged line is skipped: a crash or a full disk can tear one at any time."""
    log = Log()
    for file in files:
        numbered = enumerate(io.StringIO(_text(file), newline=None), 1)
        lines = [(number, line.strip()) for number, line in numbered if line.strip()]
        known = len(log.events)
        for number, line in lines:
            try:
                entry = Entry.model_validate(json.loads(line.lstrip("\ufeff\0")))
                time = entry.time.astimezone(UTC)
            except (ValueError, RecursionError, OverflowError):
                log.damaged.append(f"{file}:{number}")
            else:
                log.events += [Event(entry, each, time) for each in entry.findings or [None]]
                log.lost += entry.lost
        is_torn_first_entry = len(lines) == 1 and '{"time"'.startswith(lines[0][1][:7])
        if lines and len(log.events) == known and not is_torn_first_entry:
            raise ConfigurationError(f"{file}: not an audit log: none of its lines is an entry")
    log.events.sort(key=lambda event: event.time)
    return log


def _text(file: Path) -> str:
    try:
        data = file.read_bytes()
        text = decode_bytes(gzip.decompress(data) if file.suffix.lower() == ".gz" else data)
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigurationError(f"{file}: {getattr(error, 'strerror', None) or error}") from None
    if text is None:
        raise ConfigurationError(f"{file}: not an audit log: it is not text")
    return text
