"""Findings that were looked at and accepted. The file holds paths and digests, and no text."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from scout_guard.cli.file_reports import FileReport, Sighting
from scout_guard.errors import ConfigurationError

_FORMAT = 1


class Baseline:
    def __init__(self, file: Path, *, may_be_new: bool = False) -> None:
        self.file = file
        self._accepted = {} if may_be_new and not file.exists() else _load(file)

    def apply(self, report: FileReport) -> FileReport:
        """A finding is accepted if all its sentences are, in that same file."""
        known = self._accepted.get(self._key(report.path), set())
        new: list[Sighting] = []
        accepted: list[Sighting] = []
        for each in report.sightings:
            (accepted if known.issuperset(each.digests) else new).append(each)
        return replace(report, sightings=tuple(new), accepted=tuple(accepted))

    def accept(self, report: FileReport) -> None:
        """In place of what was accepted in that file. A judge's failure is never accepted."""
        if report.result:
            judged = (each for each in report.sightings if each.finding.reason != "unjudged")
            self._accepted[self._key(report.path)] = {d for each in judged for d in each.digests}

    def save(self) -> None:
        accepted = {
            path: sorted(digests)
            for path, digests in sorted(self._accepted.items())
            if digests and os.path.lexists(self.file.parent / path)
        }
        content = json.dumps({"format": _FORMAT, "accepted": accepted}, indent=2)
        self.file.write_text(f"{content}\n")

    def without_itself(self, paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if self._key(path) != self.file.name]

    def _key(self, path: Path) -> str:
        """From the baseline's own folder, so that it holds wherever the command is run."""
        return Path(os.path.relpath(path, self.file.parent)).as_posix()


def _load(file: Path) -> dict[str, set[str]]:
    try:
        content = json.loads(file.read_bytes())
        if content["format"] == _FORMAT:
            return {path: set(digests) for path, digests in content["accepted"].items()}
    except OSError as error:
        raise ConfigurationError(f"{file}: {error.strerror}; --update-baseline writes it") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise ConfigurationError(f"{file}: not a baseline that this version of scout-guard wrote")
